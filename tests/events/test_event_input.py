import json
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from spark_embed import SparkEmbedError, Store
from spark_embed.text.events.event_values import NO_TIME, microseconds
from spark_embed.text.formats import source
from tests.events.logs import saved, sequences_in

ROWS = [("7", "85123a", "2024-01-02 10:00:05"), ("7", "85123A", "2024-01-02 10:00:00"), ("8", "007", "2024-01-03")]
GROUPED = [("7", ["85123A", "85123a"]), ("8", ["007"])]
OBJECTS = [{"user": int(user), "item": item, "time": time} for user, item, time in ROWS]
CSV = "user,item,time\n" + "".join(",".join(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("floats.csv", CSV.replace("\n7,", "\n7.0,", 1)),
        ("excel.csv", "\ufeffMy log;;\r\n;;\r\n" + CSV.title().replace("123A", "123a", 1).replace(",", ";")),
        ("padded.tsv", CSV.replace(",", " \t ") + "\n\n"),
        ("joined.txt", CSV.replace("\n8", "\nuser,item,time\n8")),
        ("quoted.csv", "note," + CSV.replace("\n", '\n"two\nlines, ""quoted""",', 3)),
        ("lines.jsonl", "\n\n".join(map(json.dumps, OBJECTS)).replace('"user": 7', '"user": 7.0', 1)),
        ("array.json", json.dumps(OBJECTS, indent=1)),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_text_formats_give_the_same_sequences(count, store, tmp_path, name, content):
    count(saved(tmp_path / name, content))
    assert sequences_in(store) == GROUPED


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.orc.write_table])
@pytest.mark.parametrize("users", [[7, 7, 8], [7.0, 7.0, 8.0], list(map(Decimal, ["7.00", "7.00", "8.00"]))])
def test_typed_formats_give_the_same_sequences(count, store, tmp_path, write, users):
    events = [{"item": item, "time": datetime.fromisoformat(time)} for _, item, time in ROWS]
    write(pa.table({"user": users, "event": events}), tmp_path / "log")
    count(tmp_path / "log", item_column="event.item", time_column="event.time")
    assert sequences_in(store) == GROUPED


def test_columns_by_number(count, store, tmp_path):
    count(saved(tmp_path / "u.data", CSV.partition("\n")[2]), sequence_column="1", item_column="2", time_column="3")
    assert sequences_in(store) == GROUPED


def test_large_integers_stay_apart_and_rounded_ones_stop(count, store, tmp_path):
    rows = [{"user": 1, "item": 2**63 + step, "time": 1} for step in (0, 1)]
    count(saved(tmp_path / "exact.jsonl", "\n".join(map(json.dumps, rows))))
    assert sequences_in(store) == [("1", [str(2**63), str(2**63 + 1)])]
    floats = pd.DataFrame({"user": [1, 1], "item": [5.0, 2.0**60], "time": [1, 2]})
    for log in saved(tmp_path / "a.parquet", floats), saved(tmp_path / "b.csv", "user,item,time\n1,1.23457E+11,1\n"):
        with pytest.raises(SparkEmbedError, match=r"(row|line) 2: an id that was rounded"):
            count(log, tmp_path / "other")


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_ready_made_lists(count, store, tmp_path, suffix):
    table, path = pa.table({"walk": [[3, 1, 2], [], [5, None, 4], None]}), tmp_path / f"walks.{suffix}"
    pq.write_table(table, path) if suffix == "parquet" else saved(path, "\n".join(map(json.dumps, table.to_pylist())))
    count(path, item_column="walk", sequence_column=None, time_column=None)
    assert sequences_in(store) == [(None, ["3", "1", "2"]), (None, ["5", "4"])]
    assert Store(store).version.artifacts["sequences"].without_item == 3


def test_lists_of_one_sequence_are_joined_by_time(count, store, tmp_path):
    pq.write_table(pa.table({"user": [1, 1], "item": [["c", "d"], ["b", "a"]], "time": [2, 1]}), tmp_path / "log")
    count(tmp_path / "log")
    assert sequences_in(store) == [("1", ["b", "a", "c", "d"])]


def test_incomplete_events_are_counted(count, store, tmp_path):
    count(saved(tmp_path / "log.csv", CSV + "9,,\nNULL,x,\n,y,2024-01-01\n,,\n"))
    log = Store(store).version.artifacts["sequences"]
    assert (log.events, log.without_item, log.without_sequence) == (3, 1, 2)
    assert sequences_in(store) == GROUPED


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("01/02/2024 10:00", "ambiguous; say how to read '01/02/2024 10:00'"),
        ("now", "unreadable"),
        ("", "without a time"),
    ],
)
def test_a_bad_time_stops_with_its_place(count, store, tmp_path, monkeypatch, time, message):
    monkeypatch.setattr(source, "BLOCK_BYTES", 64)
    log = saved(tmp_path / "log.csv", CSV + f"9,x,{time}\n")
    with pytest.raises(SparkEmbedError, match=f"log.csv, line 5: .*{message}"):
        count(log)
    count(log, skip_bad_records=True)
    assert sequences_in(store) == GROUPED
    assert Store(store).read("skipped")["place"].to_pylist() == [5]


NOON = 1_704_196_800  # 2024-01-02 12:00 UTC


@pytest.mark.parametrize(
    ("values", "time_format"),
    [
        (["2024-01-02T12:00:00Z", "2024-01-02T13:00:00+01:00"], None),
        (["2024-01-02 12:00", "2024/01/02 12:00:00", "2024-01-02 12:00:00.000 UTC", "2024-01-02T07:00:00-0500"], None),
        (["2024-01-02 12:00:00.000000001", str(NOON), f"{NOON}000"], None),
        ([NOON, NOON * 10**3, NOON * 10**6, NOON * 10**9], None),
        ([float(NOON)], None),
        (["02/01/2024 12:00"], "%d/%m/%Y %H:%M"),
        ([202401021200], "%Y%m%d%H%M"),
        ([NOON * 1000], "ms"),
    ],
)
def test_spellings_of_one_time(values, time_format):
    assert microseconds(pa.array([*values, None]), time_format).tolist() == [NOON * 10**6] * len(values) + [NO_TIME]
    assert microseconds(pa.array(values), time_format).tolist() == [NOON * 10**6] * len(values)


def test_a_date_is_its_midnight():
    assert microseconds(pa.array([date(2024, 1, 2)]), None).tolist() == [(NOON - 12 * 3600) * 10**6]


def test_pauses_need_a_sure_unit(count, store, tmp_path):
    log = saved(tmp_path / "log.csv", "user,item,time\n1,a,20240101\n1,b,20240102\n")
    with pytest.raises(SparkEmbedError, match="reads as 1970-08-23"):
        count(log, session_gap="30m")
    count(log, session_gap="30m", time_format="%Y%m%d")
    assert sequences_in(store) == [("1/1", ["a"]), ("1/2", ["b"])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"item_column": "sku"}, "no column 'sku' for --item-column; its columns are 'user', 'item', 'time'"),
        ({"sequence_column": None}, "holds single items"),
        ({"item_column": None}, "--sequence-column needs --item-column"),
        ({"session_gap": "30"}, "a number and a unit"),
        ({"session_gap": "30m", "time_column": None}, "--session-gap needs --time-column"),
        ({"time_format": "dd/MM/yyyy"}, "--time-format cannot be"),
        ({"phrases": True}, "--phrases is for text"),
    ],
)
def test_mistaken_options(count, tmp_path, options, message):
    with pytest.raises(SparkEmbedError, match=message):
        count(saved(tmp_path / "log.csv", CSV), **options)
