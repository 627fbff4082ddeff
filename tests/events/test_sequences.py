import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spark_embed
from spark_embed import SparkEmbedError, Store
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.steps import sequences
from spark_embed.text.events import event_encoder, named_columns
from tests.events.logs import COLUMNS, START, saved, sequences_in, walks

EVENTS = st.tuples(st.sampled_from("uvwx"), st.sampled_from("aAbc"), st.integers(START, START + 6))


def slowly_grouped(rows, has_times, gap):
    by_user, found = defaultdict(list), []
    for user, item, time in sorted(rows, key=lambda row: row[2] * has_times):
        sessions = by_user[user]
        if not sessions or (gap and time - sessions[-1][-1][1] > gap):
            sessions.append([])
        sessions[-1].append((item, time))
    for user, sessions in by_user.items():
        for number, session in enumerate(sessions, 1):
            found.append((f"{user}/{number}" if gap else user, [item for item, _ in session]))
    return sorted(found)


@settings(max_examples=15)
@given(st.lists(st.lists(EVENTS, min_size=1, max_size=12), min_size=1, max_size=3), st.sampled_from([None, 0, 1]))
def test_sequences_equal_a_slow_grouping(shards, gap):
    """A gap of None stands for a log without times."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sequences, "FEWEST_EVENTS", 5)
        patch.setattr(event_encoder, "EVENTS_PER_SEGMENT", 4)
        patch.setattr(named_columns, "ROWS_PER_BATCH", 3)
        for number, rows in enumerate(shards, 9):
            saved(Path(folder, f"log/day-{number}.parquet"), pd.DataFrame(rows, columns=["user", "item", "time"]))
        options = COLUMNS | ({"time_column": None} if gap is None else {"session_gap": f"{gap}s" if gap else None})
        store = f"{folder}/store"
        spark_embed.count(
            f"{folder}/log", store, spark=InProcessEngine(), min_count=1, quiet=True, tables="documents", **options
        )
        assert sequences_in(store) == slowly_grouped([row for rows in shards for row in rows], gap is not None, gap)


def days(folder):
    """Three files, each of which ends within a sequence."""
    log = walks(30)
    return [
        saved(folder / f"day-{day}.csv", log[rows])
        for day, rows in enumerate(map(slice, (0, 83, 157), (83, 157, None), strict=True))
    ]


def rows_of(store, table):
    return sorted(zip(*Store(store).read(table).to_pydict().values(), strict=True))


def test_appends_continue_sequences_and_equal_a_rebuild(count, store, tmp_path):
    tables = ["documents", "tfidf", "cooccurrence"]
    for day in days(tmp_path / "log"):
        count(day, append=True, tables=tables, session_gap="1h")
    count(tmp_path / "log", tmp_path / "rebuilt", tables=tables, session_gap="1h")
    assert {len(items) for _, items in sequences_in(store)} == {8}
    for table in ("vocabulary", *tables):
        assert rows_of(store, table) == rows_of(tmp_path / "rebuilt", table)


def test_an_excluded_day_leaves_no_trace(count, store, tmp_path):
    first, second, third = days(tmp_path / "log")
    count(tmp_path / "log")
    count(tmp_path / "log", exclude=second.name, force=True)
    count([first, third], tmp_path / "without")
    assert sequences_in(store) == sequences_in(tmp_path / "without")


def test_a_log_that_is_written_again_counts_once_but_later_events_are_new(count, store, tmp_path):
    log = walks(30)
    count(saved(tmp_path / "log/all.csv", log[:100]))
    count(saved(tmp_path / "log/all.csv", log.sample(frac=1, random_state=0)), append=True)
    assert Store(store).corpus.tokens == len(log)
    (tmp_path / "log/all.csv").unlink()
    count(saved(tmp_path / "log/later.csv", log.assign(time=log.time + 86400)), append=True)
    assert Store(store).corpus.tokens == 2 * len(log)


def test_a_touched_file_trains_nothing(run, tmp_path):
    run(log := saved(tmp_path / "log.csv", walks(100)), epochs=1)
    log.touch()
    assert "vectors/sgns" not in run(log).step_seconds


def test_the_gap_can_change_without_the_files(count, store, tmp_path):
    count(log := saved(tmp_path / "log.csv", walks(10).assign(user=1)))
    log.unlink()
    count([], append=True, session_gap="1m")
    assert len(sequences_in(store)) == 10
    count([], append=True, session_gap="none")
    assert len(sequences_in(store)) == 1


def test_a_log_of_no_whole_event(count, tmp_path):
    with pytest.raises(SparkEmbedError, match="no event is left: 0 have no item and 1 no sequence"):
        count(saved(tmp_path / "log.csv", "user,item,time\n,a,1\n"))


def test_a_dataframe_is_grouped_by_sparks_shuffle(count, store, tmp_path, spark, monkeypatch):
    monkeypatch.setattr(sequences, "FEWEST_EVENTS", 50)
    monkeypatch.setattr(sequences, "BYTES_PER_EVENT", 1 << 30)
    log = walks(30).sample(frac=1, random_state=0)
    count(spark.createDataFrame(log).selectExpr("user", "item", "timestamp_seconds(time) AS time"), spark=spark)
    count(saved(tmp_path / "log.csv", log), tmp_path / "of-file")
    assert sequences_in(store) == sequences_in(tmp_path / "of-file")
