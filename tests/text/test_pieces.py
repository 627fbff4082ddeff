import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.kernels.streams import PARAGRAPH
from spark_embed.text.encoder import Encoder
from spark_embed.text.listing import current_state
from spark_embed.text.pieces import combined_digest, split_shards
from spark_embed.text.reading import read_records
from spark_embed.text.tokenizer import Tokenizer


def split(path, piece_bytes, **options):
    shards = [current_state(str(path))]
    return split_shards(shards, Settings(**options), lambda task, items: list(map(task, items)), piece_bytes)


def records(parts, **options):
    batches = [batch for part in parts for batch in read_records(part, Settings(**options))]
    return [pair for batch in batches for pair in zip(batch.places.tolist(), batch.texts.to_pylist(), strict=True)]


def documents(parts, **options):
    """Each part through an encoder of its own: the documents' ids, and their places, and the stream as words."""
    ids, places, words = [], [], []
    for part in parts:
        encoder = Encoder(Tokenizer(Settings(**options)))
        segments = [done for batch in read_records(part, Settings(**options)) for done in encoder.add(part.url, batch)]
        encoder.end_shard()
        for segment in [*segments, *encoder.flush()]:
            ids += segment.doc_ids.tolist()
            places += segment.doc_places.tolist()
            words += [segment.words[each].as_py() if each >= 0 else each for each in segment.ids.tolist()]
    return ids, places, words


@given(st.text("ab é\ufeff\r\n\n", min_size=8), st.integers(1, 9), st.sampled_from(["record", "paragraph"]))
@settings(max_examples=150, deadline=None)
def test_pieces_of_text_hold_what_the_whole_does(tmp_path_factory, text, piece_bytes, document):
    path = tmp_path_factory.getbasetemp() / "pieces.txt"
    path.write_bytes(text.encode())
    pieces, whole = split(path, piece_bytes, document=document), [current_state(str(path))]
    assert records(pieces) == records(whole)
    ids, places, words = documents(pieces, document=document)
    _, whole_places, whole_words = documents(whole, document=document)
    assert places == whole_places
    for word, expected in zip(words, whole_words, strict=True):
        assert word == expected or (document == "record" and word == -(-expected | PARAGRAPH))
    assert len(set(ids)) == len(ids)


def test_text_is_cut_between_paragraphs_where_it_has_them(tmp_path):
    (path := tmp_path / "a.txt").write_text("a b\nc d\ne\r\n\r\n" * 20)
    assert len(pieces := split(path, 40)) == 6
    assert documents(pieces)[1:] == documents([current_state(str(path))])[1:]


def test_pieces_of_json_lines_use_the_columns_and_lines_of_the_file(tmp_path):
    rows = [{"title": "t", "content": "a b"}] * 20 + [{"title": "no content here"}] * 20
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    pieces = split(path, 200)
    assert [piece.number for piece in pieces] == list(range(6))
    assert sum(piece.size for piece in pieces) == path.stat().st_size
    assert records(pieces) == list(enumerate(["a b"] * 20 + [""] * 20, 1))
    path.write_text(path.read_text() + "{broken\n")
    with pytest.raises(SparkEmbedError, match="line 41"):
        records(split(path, 200)[-1:])


def test_parquet_is_cut_between_row_groups(tmp_path):
    texts = [f"row {number}" for number in range(50)]
    pq.write_table(pa.table({"text": texts}), path := tmp_path / "a.parquet", row_group_size=7)
    assert len(pieces := split(path, path.stat().st_size // 3)) == 3
    assert records(pieces) == list(enumerate(texts, 1))
    assert len(split(path, 10)) == 8


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", b"a b\n" * 50, {"document": "file"}),
        ("a.txt", b"a b\n" * 50, {"document": "paragraph"}),
        ("a.txt", b"caf\xe9\n" * 50, {"encoding": "latin-1"}),
        ("a.txt", ("a b\n" * 50).encode("utf-16"), {}),
        ("packed", gzip.compress(b"a b\n" * 50, 0), {}),
        ("a.csv", b"text\n" + b'"a\nb"\n' * 50, {}),
        ("a.json", json.dumps([{"text": "a"}] * 50, indent=0).encode(), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_stays_whole(tmp_path, name, content, options):
    (tmp_path / name).write_bytes(content)
    assert len(split(tmp_path / name, 20, **options)) == 1


def test_a_digest_depends_on_every_piece_and_their_order():
    assert combined_digest([7]) == 7
    assert len({combined_digest(digests) for digests in ([1, 2], [2, 1], [1, 3], [12])}) == 4
