"""The same text counts once, `--append` loses none, and what was erased stays so."""

import json
import os
import shutil
import sys

import pyarrow as pa
import pytest

from spark_embed import SparkEmbedError, Store
from spark_embed.base.settings import Settings
from spark_embed.cli.main import main
from spark_embed.steps import tokenizing
from spark_embed.text import pieces
from spark_embed.text.tokenizer import Tokenizer
from tests.corpora import cells, rows, topic_lines, write_shards

MONDAY, TUESDAY = topic_lines(40, 1, ["mon"]), topic_lines(50, 2, ["tue"])
UNDECIDED = "--rewritten keep .* --rewritten replace"


def lines_in(store):
    return Store(store).corpus.tokens / 12


def words(store):
    return dict(rows(store, "vocabulary", "word", "count"))


def rewrite(folder, *shards, first):
    shutil.rmtree(folder)
    return write_shards(folder, *shards, first=first)


@pytest.fixture
def append(count):
    return lambda inputs, **options: count(inputs, append=True, tables="documents", **options)


def test_new_text_under_an_old_name_is_kept_or_replaces_as_the_user_says(append, store, tmp_path):
    today = write_shards(tmp_path / "in", MONDAY) / "part-00.txt"
    append(today)
    write_shards(today.parent, TUESDAY)
    with pytest.raises(SparkEmbedError, match=f"part-00.txt now holds other text.*{UNDECIDED}"):
        append(today)
    assert lines_in(store) == 40
    append(today, rewritten="keep")
    assert append(today, rewritten="keep").outcome == "unchanged"
    assert lines_in(store) == len({doc_id for (doc_id,) in rows(store, "documents", "doc_id")}) == 90
    write_shards(today.parent, topic_lines(5, 3, ["wed"]))
    append(today, rewritten="replace")
    assert {word[:3] for word in words(store)} == {"mon", "wed"}


@pytest.mark.parametrize("rewritten", [None, "keep"])
def test_a_file_that_grew_counts_once(append, store, tmp_path, rewritten):
    append(folder := write_shards(tmp_path / "in", MONDAY))
    append(write_shards(folder, MONDAY + TUESDAY), rewritten=rewritten)
    assert lines_in(store) == 90


@pytest.mark.parametrize("first", [1, 5])
@pytest.mark.parametrize("more", [[], TUESDAY], ids=["retry", "backfill"])
@pytest.mark.parametrize("task_memory", [1, 1024])
def test_a_folder_written_again_counts_once(append, store, tmp_path, first, more, task_memory, monkeypatch):
    monkeypatch.setattr("spark_embed.steps.overlap.BYTES_PER_TOKEN", 2000)
    append(day := write_shards(tmp_path / "dt=1", MONDAY[:25], MONDAY[25:]))
    again = [*MONDAY[::-1], *more]
    append(rewrite(day, again[::3], again[1::3], again[2::3], first=first), task_memory=task_memory)
    assert lines_in(store) == 40 + len(more)


def test_an_emptied_inbox_keeps_its_days_and_a_partial_rewrite_asks(append, store, tmp_path):
    append(inbox := write_shards(tmp_path / "inbox", MONDAY))
    append(rewrite(inbox, TUESDAY, first=1))
    assert lines_in(store) == 90
    with pytest.raises(SparkEmbedError, match=f"part-01.txt is gone.* 360 of the 600 tokens.*{UNDECIDED}"):
        append(rewrite(inbox, TUESDAY[:30], first=2))
    append(inbox, rewritten="replace")
    assert lines_in(store) == 70


def test_a_repeated_line_does_not_stand_for_many(append, store, tmp_path):
    append(folder := write_shards(tmp_path / "in", MONDAY[:1] * 9))
    with pytest.raises(SparkEmbedError, match="12 of the 108 tokens"):
        append(write_shards(folder, MONDAY[:1] + TUESDAY))


@pytest.mark.parametrize("put", [os.rename, shutil.copy, os.symlink])
def test_a_file_under_another_name_counts_once(append, store, tmp_path, put):
    append(file := write_shards(tmp_path / "in", MONDAY) / "part-00.txt")
    put(file, tmp_path / "archived.txt")
    append(tmp_path / "archived.txt")
    assert lines_in(store) == 40


def test_a_copy_beside_its_original_counts_once(append, store, tmp_path):
    append(folder := write_shards(tmp_path / "in", MONDAY))
    append(write_shards(folder, MONDAY, TUESDAY, first=1))
    assert append(folder).outcome == "unchanged"
    assert lines_in(store) == len(rows(store, "documents", "doc_id")) == 90


def test_a_name_that_comes_back_to_an_inbox_is_compared_with_its_earlier_text(append, store, tmp_path):
    append(inbox := write_shards(tmp_path / "inbox", MONDAY[:30]))
    append(rewrite(inbox, TUESDAY, first=1))
    append(rewrite(inbox, MONDAY, first=0))
    assert lines_in(store) == 90
    with pytest.raises(SparkEmbedError, match=UNDECIDED):
        append(rewrite(inbox, topic_lines(5, 3, ["wed"]), first=1))
    append(inbox, rewritten="keep")
    assert lines_in(store) == 95


def test_replacing_a_file_spares_the_days_that_expired_beside_it(append, store, tmp_path):
    append(folder := write_shards(tmp_path / "in", MONDAY, TUESDAY))
    append(rewrite(folder, TUESDAY[:45], first=1) / "part-01.txt", rewritten="replace")
    assert lines_in(store) == 85


def test_a_retry_with_new_ids_asks(append, tmp_path):
    def written(attempt):
        records = (json.dumps({"id": f"{attempt}-{number}", "text": line}) for number, line in enumerate(MONDAY))
        (folder / f"{attempt}.jsonl").write_text("\n".join(records))
        return folder

    (folder := tmp_path / "in").mkdir()
    append(written(1))
    (folder / "1.jsonl").unlink()
    with pytest.raises(SparkEmbedError, match=UNDECIDED):
        append(written(2))


def test_an_edit_to_erase_text_is_not_kept_beside_that_text(append, store, tmp_path):
    append(folder := write_shards(tmp_path / "in", ["call alice", *MONDAY]))
    write_shards(folder, MONDAY)
    with pytest.raises(SparkEmbedError, match="was edited after"):
        append(later := write_shards(tmp_path / "later", TUESDAY), from_scratch=True, rewritten="keep")
    append(later, from_scratch=True, rewritten="replace")
    assert "alice" not in words(store)


def test_the_same_words_in_other_records_are_other_text(append, store, tmp_path):
    for day in (1, 2):
        (file := tmp_path / f"{day}.jsonl").write_text(json.dumps({"id": day, "text": MONDAY[0]}))
        append(file)
    assert lines_in(store) == 2


def test_tables_and_frames_count_once(count, append, spark, store, tmp_path):
    def frame(lines):
        return spark.createDataFrame([[line] for line in lines], "text string").coalesce(1)

    count(frame(MONDAY), other := tmp_path / "other")
    assert count(frame(MONDAY).repartition(2), other).outcome == "unchanged"
    append(frame(MONDAY))
    append(frame(TUESDAY + MONDAY))
    assert lines_in(store) == 90
    for seed in (3, 4):
        frame(topic_lines(5, seed)).createOrReplaceTempView("staging")
        if seed == 4:
            with pytest.raises(SparkEmbedError, match=UNDECIDED):
                append("table:staging")
        append("table:staging", rewritten="keep")
    assert lines_in(store) == 100


def test_an_edited_tokenizer_tokenizes_everything_anew(count, store, tmp_path, monkeypatch):
    def define(expression):
        source = f"import spark_embed\n\n@spark_embed.custom_tokenizer\ndef split(line):\n    return {expression}\n"
        (tmp_path / "own_tokens.py").write_text(source)
        sys.modules.pop("own_tokens", None)

    monkeypatch.syspath_prepend(tmp_path)
    define("line.split()")
    count(corpus := write_shards(tmp_path / "corpus", ["a-b a-b"]), tokenizer="own_tokens:split")
    define("line.replace('-', ' ').split()")
    count(write_shards(corpus, ["a-b"], first=1))
    assert words(store) == {"a": 3, "b": 3}


def test_commas_are_part_of_patterns_and_stop_words(count, store, tmp_path):
    corpus = write_shards(tmp_path / "a, b", ["kept , too"])
    for name in ("Smith, John.txt", "John.txt"):
        (corpus / name).write_text(name[:4])
    (pairs := corpus.with_name("x,y.txt")).write_text("kept too 1\n")
    count(corpus, exclude="Smith, John.txt", stop_words=[","], tokenizer="whitespace", eval_files=str(pairs))
    assert words(store).keys() == {"kept", "too", "john"}
    assert main(["count", str(corpus), "--out", str(store), "--exclude", "Smith, John.txt", "--stop-words", ","]) == 0
    assert Store(store).number == 1


def test_an_exclusion_must_match_and_then_lasts(count, store, tmp_path):
    corpus = write_shards(tmp_path / "c", MONDAY, ["private"])
    (corpus / "notes.md").write_text("notes")
    count(corpus)
    with pytest.raises(SparkEmbedError, match=r"--exclude \.\./c/part-01.txt matches no shard"):
        count(corpus, exclude="../c/part-01.txt")
    count(corpus, exclude="part-01.txt")
    count(corpus, exclude="*.md")
    assert words(store).keys().isdisjoint(["private", "notes"])
    count(corpus, include="part-01.txt")
    assert words(store).keys() & {"private", "notes"} == {"private"}


@pytest.mark.parametrize("appending", [False, True])
def test_a_redaction_that_keeps_size_and_time_is_read(count, store, tmp_path, appending):
    count(corpus := write_shards(tmp_path / "corpus", ["call alice", *MONDAY]))
    before = (corpus / "part-00.txt").stat()
    write_shards(corpus, ["call xxxxx", *MONDAY])
    os.utime(corpus / "part-00.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    if appending:
        count(write_shards(tmp_path / "later", TUESDAY), append=True, from_scratch=True)
    else:
        count(corpus)
    assert words(store).keys() & {"alice", "xxxxx"} == {"xxxxx"}


def test_a_suggested_command_is_quoted(spark, topics, tmp_path, capsys):
    assert main(["count", str(topics), "--out", str(store := tmp_path / "$(id)"), "--tables", "vocabulary"]) == 0
    assert f"train '{store}' " in capsys.readouterr().out


def test_a_large_file_in_pieces_gives_the_same_tables(count, store, tmp_path, monkeypatch):
    (file := tmp_path / "all.jsonl").write_text("".join(json.dumps({"body": line}) + "\n" for line in MONDAY * 9))
    count(file, whole := tmp_path / "whole")
    found = []
    monkeypatch.setattr(
        tokenizing, "split_shards", lambda *given: found.extend(pieces.split_shards(*given, 5000)) or found
    )
    count(file)
    assert len(found) > 3
    assert (words(store), cells(store), Store(store).corpus.columns) == (words(whole), cells(whole), ("body",))
    assert sorted(rows(store, "documents", "source")) == sorted(rows(whole, "documents", "source"))


def test_a_partition_is_tokenized_on_all_cores_of_its_task(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizing, "SEGMENT_BYTES", 1000)
    monkeypatch.setattr(tokenizing, "this_partition", lambda name: (0, f"{name}/partition-0"))
    batches = pa.table({"text": MONDAY, "hash": range(40)}).to_batches(5)
    work = tokenizing.Tokenizing(Tokenizer(Settings()), str(store), "run")
    corpus = work.partition("frame", {}, 2, iter(batches))
    doc_ids = [each for held in corpus.segments for each in tokenizing.read_segment(f"{store}/{held.name}").doc_ids]
    assert (corpus.shards[0].tokens, len(set(doc_ids))) == (480, 40)
    assert len(corpus.segments) > 2


def test_one_item_to_a_row_is_not_trained_on(run, tmp_path):
    corpus = write_shards(tmp_path / "corpus", [*" ".join(MONDAY).split() * 9, "bank charges", "mon1 mon2"])
    for method in ("sgns", "glove"):
        with pytest.raises(SparkEmbedError, match="only 4 of 4,324 tokens share a line"):
            run(corpus, method=method)
