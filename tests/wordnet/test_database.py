import zipfile
from collections import Counter

import duckdb
import numpy as np
import pytest

from spark_embed import SparkEmbedError, WordNet, write_wordnet_tables
from spark_embed.wordnet import reader
from spark_embed.wordnet.as_tables import RELATIONS


@pytest.fixture
def bare_copy(wordnet, tmp_path):
    """The files of Debian's wordnet-base that are needed: no `lexnames`, and no `index.sense`."""
    (tmp_path / "dict").mkdir()
    for name, content in reader._contents(wordnet.reader.url).items():
        (tmp_path / "dict" / name).write_bytes(content)
    return tmp_path / "dict"


def test_known_values(wordnet):
    assert Counter(sense.pos for sense in wordnet.senses("bass")) == {"noun": 8, "adjective": 1}
    (chump,) = wordnet.senses("chump", "noun")
    assert len(chump.synonyms) == 8
    assert {"fall guy", "soft touch"} < set(chump.synonyms)
    assert "gullible" in chump.gloss
    assert chump.hypernyms == ["victim.n.02"]
    assert wordnet.counts() == {"noun": 117_798, "verb": 11_529, "adjective": 21_479, "adverb": 4_481}


def test_words_as_people_type_them(wordnet):
    assert wordnet.senses(" Fall  Guy ")[0].synset == "chump.n.01"
    assert wordnet.senses("geese")[0][:1] == ("goose.n.01",)
    assert wordnet.senses("geese")[0].synonyms == []
    assert wordnet.senses("Paris")[0].hypernyms == ["national_capital.n.01"]
    assert [sense.synset for sense in wordnet.senses("bass.n.07")] == ["bass.n.07"]
    assert wordnet.senses("") == wordnet.senses("bass.n.99") == []


def test_path_similarity(wordnet):
    assert wordnet.path_similarity("dog", "cat") == ("dog.n.01", "cat.n.01", 0.2)
    assert wordnet.path_similarity("car", "automobile").similarity == 1
    assert wordnet.path_similarity("dog.n.01", "canine.n.02").similarity == 0.5
    assert wordnet.path_similarity("quickly", "dog") is None
    with pytest.raises(SparkEmbedError, match="did you mean 'elephant'"):
        wordnet.path_similarity("dog", "elephent")


def test_missing_words(wordnet, make_store):
    words = ["the", "geese", "1999", "New_York", "blockchain", "ran", "<b>"]
    store = make_store({"sgns": (words, np.eye(7))})
    assert wordnet.missing(store) == [("the", 1, 11), ("blockchain", 5, 7), ("<b>", 7, 5)]
    assert len(wordnet.missing(store, 2)) == 2


def test_tables(wordnet, tmp_path):
    rows = write_wordnet_tables(wordnet, tmp_path)
    assert (rows["senses"], rows["synsets"]) == (206_941, 117_659)
    sql = duckdb.connect()
    for name in rows:
        sql.read_parquet(f"{tmp_path}/{name}/*.parquet").create_view(name)

    def column(query):
        return [row[0] for row in sql.sql(query).fetchall()]

    assert column("SELECT count(DISTINCT synset) FROM synsets") == [117_659]
    assert column("SELECT target FROM relations EXCEPT SELECT synset FROM synsets") == []
    assert set(column("SELECT DISTINCT relation FROM relations")) == set(RELATIONS.values())
    assert column("SELECT synset FROM senses WHERE word = 'bass' AND pos = 'noun' AND number = 4") == ["sea_bass.n.01"]
    assert "canine.n.02" in column("SELECT target FROM relations WHERE synset = 'dog.n.01' AND relation = 'hypernym'")
    assert column("SELECT DISTINCT target_word FROM relations WHERE word = 'hot' AND relation = 'antonym'") == ["cold"]


def test_a_zipped_copy_in_nltks_folder(bare_copy, tmp_path, monkeypatch, command):
    (tmp_path / "nltk/corpora").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "nltk/corpora/wordnet.zip", "w") as archive:
        for file in bare_copy.iterdir():
            archive.write(file, f"wordnet/{file.name}")
    monkeypatch.setattr(reader, "usual_places", lambda: [tmp_path / "nothing", tmp_path / "nltk"])
    assert len(command("wordnet", "senses", "bass", "--pos", "Noun", "--json")) == 8


def test_a_damaged_copy(bare_copy):
    nouns = bare_copy / "data.noun"
    nouns.write_bytes(nouns.read_bytes()[:1_000_000])
    with pytest.raises(SparkEmbedError, match="is damaged"):
        WordNet(bare_copy.parent).senses("chump")
    nouns.unlink()
    with pytest.raises(SparkEmbedError, match=r"lacks data\.noun"):
        WordNet(bare_copy)


def test_absence_says_how_to_get_it(tmp_path, monkeypatch, command):
    assert "apt install wordnet-base" in command("wordnet", "info", "--database", tmp_path, fails=True)
    monkeypatch.setattr(reader, "usual_places", list)
    assert "--database" in command("wordnet", "senses", "bass", fails=True)
