import gzip
import tracemalloc
from pathlib import Path

import fasttext
import numpy as np
import pyarrow as pa
import pytest

from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.store import Store
from spark_embed.store.writer import Writer
from spark_embed.text.formats import source
from spark_embed.text.subwords import ngram_buckets
from spark_embed.vectors import exchange
from spark_embed.vectors.exchange import exporting, shrinking, vector_file
from spark_embed.vectors.exchange.exporting import export_vectors
from spark_embed.vectors.exchange.importing import import_vectors
from spark_embed.vectors.word_vectors import WordVectors
from tests.gensim_peer import gensim_models

GENSIM = {"word2vec": {}, "word2vec-bin": {"binary": True}, "glove": {"no_header": True}}
UNKNOWN = ["kings", "głowami", "словом", "中文字", "😀xy", "aaaaaaa"]

# gensim leaves a file without a header open.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture
def imported(tmp_path):
    """Imports a file, or bytes, and gives the vectors."""

    def run(content, **options):
        if isinstance(content, bytes):
            (tmp_path / "given").write_bytes(content)
            content = tmp_path / "given"
        run.result = import_vectors(content, tmp_path / "imports", **options)
        return WordVectors.of(tmp_path / "imports")

    return run


@pytest.mark.parametrize("format", GENSIM)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_gensim_both_ways(store, words, tmp_path, imported, format, suffix, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 200)
    monkeypatch.setattr(vector_file, "PART_VALUES", 50)
    matrix, file = WordVectors.of(store).matrix, str(tmp_path / f"vectors{suffix}")
    export_vectors(store, file, format)
    theirs = gensim_models().KeyedVectors.load_word2vec_format(file, **GENSIM[format])
    assert theirs.index_to_key == words and np.array_equal(theirs.vectors, matrix)
    for _ in ("our file", "gensim's"):
        back = imported(file)
        assert imported.result.format == format
        assert back.words.to_pylist() == words and np.array_equal(back.matrix, matrix)
        theirs.save_word2vec_format(file, binary=format == "word2vec-bin", write_header=format != "glove")


@pytest.mark.parametrize("dim", [None, 5])
def test_fasttext_and_gensim_get_our_vectors(store, words, tmp_path, imported, dim):
    file = str(tmp_path / "model.bin")
    export_vectors(store, file, "fasttext", method="fasttext", dim=dim)
    official, gensims = fasttext.load_model(file), gensim_models().fasttext.load_facebook_vectors(file)
    ours = WordVectors.of(store, "fasttext").vectors_of(words + UNKNOWN)[0]
    theirs = np.array([official.get_word_vector(word) for word in words + UNKNOWN])
    assert official.words == words
    if dim:  # known and unknown words go through the same linear map
        ours = ours @ np.linalg.lstsq(ours[: len(words)], theirs[: len(words)])[0]
    assert theirs == pytest.approx(ours, abs=1e-5)
    assert gensims[["king", *UNKNOWN]] == pytest.approx(ours[[1, *range(-len(UNKNOWN), 0)]], abs=1e-5)
    assert imported(file).vectors_of(words + UNKNOWN)[0] == pytest.approx(ours, abs=1e-5)
    for word in UNKNOWN:
        buckets = ngram_buckets(pa.array([word]), 3, 5, 5000)[1]
        assert (official.get_subwords(word)[1] - len(words)).tolist() == buckets.tolist()


def test_any_method_exports_as_fasttext(store, tmp_path, imported):
    file, expected = str(tmp_path / "model.bin"), WordVectors.of(store).vector("king")
    export_vectors(store, file, "fasttext")
    assert np.array_equal(fasttext.load_model(file).get_word_vector("king"), expected)
    assert np.array_equal(gensim_models().fasttext.load_facebook_vectors(file)["king"], expected)
    assert np.array_equal(imported(file).vector("king"), expected) and imported(file).vector("kings") is None


@pytest.mark.parametrize("trainer", [fasttext.train_unsupervised, fasttext.train_supervised])
def test_import_of_an_official_model(tmp_path, imported, trainer, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    corpus, file = tmp_path / "corpus", str(tmp_path / "model.bin")
    corpus.write_text("__label__a the King głowa 中文 😀x\n__label__b слово queen a\n" * 20, "utf-8")
    # Under ten threads it leaves part of its matrix uninitialised, and it may miss a remainder.
    model = trainer(str(corpus), dim=10, bucket=5000, minn=1, maxn=4, epoch=1, thread=11, verbose=0)
    model.save_model(file)
    ours = imported(file)
    words, counts = model.get_words(include_freq=True)
    assert (ours.words.to_pylist(), ours.counts.tolist()) == (words, counts.tolist())
    for word in words + UNKNOWN:
        assert ours.vector(word) == pytest.approx(model.get_word_vector(word), abs=1e-6)


def test_mllib_loads_an_export(store, words, tmp_path, spark):
    from pyspark.ml.feature import Word2VecModel

    folder, ours = str(tmp_path / "model"), WordVectors.of(store)
    export_vectors(store, folder, "spark-ml", method="fasttext")
    export_vectors(store, folder, "spark-ml")
    model = Word2VecModel.load(folder)
    assert sorted(row.word for row in model.getVectors().collect()) == sorted(words)
    assert dict(model.findSynonymsArray("king", 3)) == pytest.approx(dict(ours.similar("king", 3)), abs=1e-5)
    row = model.transform(spark.sql("SELECT array('king', 'man') AS words")).first()
    assert row.vector.toArray() == pytest.approx((ours.vector("king") + ours.vector("man")) / 2, abs=1e-6)


def test_an_export_never_replaces_another_folder(store, command):
    for format in ("spark-ml", "glove"):
        assert "give --to" in command("export", store.root, "--format", format, "--to", store.root, fails=True)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("verb", [("export", "--format", "glove"), ("export", "--format", "spark-ml"), ("report",)])
def test_nothing_is_written_among_a_stores_own_files(store, command, tmp_path, verb):
    before, table = contents(store.root), Path(store.path("vectors/sgns"))
    (tmp_path / "link").symlink_to(table)
    for place in [*before, table / "new", tmp_path / "link" / "new", f"{store.root}/manifests/9.json"]:
        assert "give --to" in command(verb[0], store.root, *verb[1:], "--to", place, fails=True)
    assert contents(store.root) == before


def test_an_export_may_lie_beside_a_stores_own_files(store):
    for place in ("vectors.txt", "data/vectors.txt"):
        assert export_vectors(store, f"{store.root}/{place}").size


@pytest.mark.parametrize("name", ["notes.txt", "data/notes.txt", "metadata/notes.txt", "data/part-00000.parquet.bak"])
def test_an_earlier_export_is_replaced_only_if_nothing_was_added(store, tmp_path, name):
    folder = tmp_path / "model"
    export_vectors(store, folder, "spark-ml")
    export_vectors(store, folder, "spark-ml", max_words=2)
    assert len(list((folder / "data").iterdir())) == 1
    (folder / name).write_text("mine")
    before = contents(folder)
    with pytest.raises(SparkEmbedError, match=name):
        export_vectors(store, folder, "spark-ml")
    assert contents(folder) == before


@pytest.mark.parametrize("options", [{"format": "fasttext"}, {"format": "word2vec-bin", "dim": 15}])
def test_an_export_holds_no_copy_of_the_words_or_vectors(make_store, tmp_path, monkeypatch, options):
    for module in (exchange.binary, exchange.fasttext, exporting, shrinking):
        monkeypatch.setattr(module, "BLOCK_VALUES", 4096)
    monkeypatch.setattr(exchange.fasttext, "ENTRIES_PER_BLOCK", 256)
    monkeypatch.setattr(exporting, "neighbour_overlap", lambda *_: None)  # its tile has a fixed size, but a large one
    words = [f"word {number}" for number in range(20_000)]
    vectors = WordVectors.of(make_store({"sgns": (words, np.ones((len(words), 16)))}, part_rows=5000))
    tracemalloc.start()
    try:
        assert export_vectors(vectors, tmp_path / "out", **options).respelled == len(words)
        assert tracemalloc.get_traced_memory()[1] < 40 * len(words)
    finally:
        tracemalloc.stop()


def test_words_with_spaces_never_merge(tmp_path):
    file, vectors = str(tmp_path / "out"), WordVectors(["new york", "new_york", "a\tb\n", ""], np.eye(4))
    with pytest.raises(SparkEmbedError, match="'new york' would merge with 'new_york'"):
        export_vectors(vectors, file)
    assert not Path(file).exists()
    assert export_vectors(vectors, file, space_as="+").respelled == 3
    assert gensim_models().KeyedVectors.load_word2vec_format(file).index_to_key == ["new+york", "new_york", "a+b+", "+"]
    export_vectors(vectors, file, space_as="\\0")
    assert gensim_models().KeyedVectors.load_word2vec_format(file).index_to_key[0] == "new\\0york"


def test_smaller_exports_show_their_loss(make_store, tmp_path, command, imported):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(200, 6)) @ random.normal(size=(6, 24))
    words, file, pairs = [f"w{number}" for number in range(200)], tmp_path / "out", tmp_path / "pairs"
    store = make_store({"sgns": (words, matrix)}, part_rows=64)
    full = WordVectors.of(store)
    pairs.write_text("".join(f"w0 {word} {full.similarity('w0', word)}\n" for word in words[1::5]))

    def export(*options):
        arguments = ("export", store.root, "--format", "word2vec", "--to", file, "--eval-files", pairs, *options)
        assert "quality" in command(*arguments)
        (done,) = command(*arguments, "--json")
        assert done["scores_before"][0]["value"] == pytest.approx(1) and done["size"] == file.stat().st_size
        # The loss shown is that of the file, as gensim reads it.
        theirs = gensim_models().KeyedVectors.load_word2vec_format(file)
        rho = theirs.evaluate_word_pairs(pairs, delimiter=" ")[1][0]
        assert done["scores_after"][0]["value"] == pytest.approx(rho, abs=1e-3)
        kept = [len(dict(theirs.most_similar(word)).keys() & dict(full.similar(word))) for word in theirs.index_to_key]
        assert (done["neighbour_overlap"] or 1) == pytest.approx(np.mean(kept) / 10, abs=0.005)
        return done["size"], done["neighbour_overlap"]

    size, overlap = export()
    assert overlap is None
    assert export("--dim", 6)[1] == 1 and export("--dim", 2)[1] < 0.6
    assert 0.3 < export("--max-words", 100)[1] < 0.7 and len(imported(file)) == 100
    half, byte = export("--precision", "float16"), export("--precision", "int8")
    assert byte[0] < half[0] < 0.7 * size and min(half[1], byte[1]) > 0.98
    assert np.abs(imported(file).matrix).max(axis=1).tolist() == [127] * 200
    for options, message in [(["--precision", "int8"], "only float32"), (["--dim", 25], "1 to 24")]:
        assert message in command("export", store.root, "--format", "fasttext", "--to", file, *options, fails=True)


CLEAN = "2020 1 2\n. . . 3 4.5\nParis -1e-3 0\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.strip().encode("utf-16"),
        ("3 2\n" + CLEAN).replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        ("\n3 2\n" + CLEAN).replace("\n", "\r").encode(),
        b"2020\t+1\t2.\n. . .\t3  4.5\n  Paris\t-1E-3 0\n",
        gzip.compress(CLEAN.encode()),
    ],
)
def test_every_row_arrives_with_its_word(imported, content):
    vectors = imported(content)
    assert vectors.words.to_pylist() == ["2020", ". . .", "Paris"]
    assert vectors.matrix == pytest.approx(np.array([[1, 2], [3, 4.5], [-0.001, 0]]))
    assert [vectors.find(word) for word in ("Paris", "paris", ". . .")] == [2, 2, 1]


def test_cased_words_stay_apart(imported):
    vectors = imported(b"2 1\napple 1\nApple 2\n<unk> 3\n")  # Stanford's header leaves <unk> out
    assert [vectors.find(word) for word in ("apple", "Apple", "APPLE", "<unk>")] == [0, 1, 0, 2]


ONE = np.float32([1, 2]).tobytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"0 5\n", "no usable"),
        (b"10 1\n" + b"".join(b"w%d 1\n" % row for row in range(9)), "declares 10 rows but holds 9"),
        (b"10 2\n" + b"".join(b"w%d %b\n" % (row, ONE) for row in range(9)), "declares 10 rows but holds 9"),
        (b"1 1\na 1\nb 2\n", "declares 1 rows but holds 2"),
        (b"1 2\na " + ONE[:-1], "holds 0 and part"),
        (b"2 3\na 1 2\nb 1 2 3\n", "line 2 has 2 values"),
        (b"a 1 2\n\nb 1 2 3\n", "line 3 has 3 values"),
        (b"a 1 2\nb 1 x\xff\n", "line 2 has 'x.' where a number"),
        (b"a 1 2\nb nan 2\n", "line 2 has a value that is not finite"),
        (b"a 1 2\nb 1e30 2\n", "line 2 .* too large"),
        (b"a 1 2\nb\xc5 1 2\n", "line 2 has a word that is not UTF-8"),
        (b"2 2\na " + ONE + b"b\xc5 " + ONE, "row 2 has a word that is not UTF-8"),
        (b"0.5 0.25\n-0.1 0.3\n", "no words"),
        (b"a,1,2\n", "separated by spaces"),
        (b"1 99999999\na 1\n", "1 to 65536"),
        (b"\x80\x04\x95\0\0\0\0", "save_word2vec_format"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
    ],
)
def test_a_broken_file_is_refused_and_changes_nothing(imported, tmp_path, content, message):
    imported(b"old 1\n")
    before = set((tmp_path / "imports" / "data").rglob("*"))
    with pytest.raises(SparkEmbedError, match=message):
        imported(content)
    assert Store(tmp_path / "imports").number == 1
    assert set((tmp_path / "imports" / "data").rglob("*")) == before


def test_rows_left_out_are_counted(tmp_path, command):
    (tmp_path / "in").write_bytes(b"a 1\nb\xc5 2\na 3\nc inf\nd 4\ne 5\n")
    arguments = ("import", tmp_path / "in", "--out", tmp_path / "s", "--skip-bad-records", "--max-words", 2)
    assert command(*arguments).splitlines()[1:] == [
        "Rows left out because they repeat an earlier word: 1.",
        "Broken rows skipped: 2.",
        "Words among them that are not UTF-8: 1. If the file is not, give --encoding.",
    ]
    assert WordVectors.of(tmp_path / "s").matrix.tolist() == [[1], [4]]


def test_an_import_leaves_the_rest_of_a_store_alone(store, tmp_path, command):
    with Writer(store.root) as writer:
        writer.commit(rolled_back=True, unpublished={"half": store.artifact("vectors/sgns")})
    (tmp_path / "in").write_text(CLEAN)
    command("import", tmp_path / "in", "--out", store.root)
    after = Store(store.root)
    assert after.methods == ["sgns", "fasttext", "imported"] and after.version.wanted == store.version.wanted
    assert after.manifest.rolled_back and list(after.manifest.unpublished) == ["half"]
    assert command("similar", store.root, "PARIS", "--method", "imported", "--json")[0]["word"] == "2020"


@pytest.mark.parametrize("format", [*GENSIM, "fasttext"])
def test_damaged_files_import_soundly_or_are_refused(make_store, tmp_path, imported, format):
    random = np.random.default_rng(0)
    ngrams = {"shortest": 3, "longest": 4, "buckets": 6}, np.arange(6), random.normal(size=(6, 2))
    store = make_store({"fasttext": (["the", "głowa", "2020"], random.normal(size=(3, 2)))}, ngrams=ngrams)
    export_vectors(store, tmp_path / "sound", format)
    refused = 0
    for _ in range(100):
        content = bytearray((tmp_path / "sound").read_bytes())
        for _ in range(random.integers(1, 3)):
            at, patch = random.integers(len(content) + 1), random.choice(list(b"\0\n \xff\x7f-9e."), random.integers(3))
            content[at : at + random.choice([0, len(patch), len(patch), 999])] = patch.tolist()
        try:
            vectors = imported(bytes(content))
        except SparkEmbedError as error:
            assert "\n" not in str(error) and "given" in str(error)
            refused += 1
        else:
            vectors.words.validate(full=True)
            assert np.isfinite(vectors.matrix).all() and len(set(vectors.words.to_pylist())) == len(vectors)
    assert 0 < refused < 100


@pytest.mark.parametrize("format", [*GENSIM, "fasttext"])
def test_locations_may_be_urls(store, tmp_path, format):
    folder = f"memory://{tmp_path.name}"
    export_vectors(store, f"{folder}/vectors.zst", format, method="fasttext")
    import_vectors(f"{folder}/vectors.zst", f"{folder}/store")
    assert WordVectors.of(f"{folder}/store").matrix == pytest.approx(WordVectors.of(store, "fasttext").matrix, abs=1e-5)
