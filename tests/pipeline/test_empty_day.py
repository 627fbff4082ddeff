import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_embed import Store
from spark_embed.base.errors import SparkEmbedError
from tests.corpora import topic_lines, write_shards


@pytest.mark.parametrize("day", ["absent", "absent/*.txt", "marked"])
def test_a_day_without_files_succeeds_only_if_allowed(day, count, topics, tmp_path):
    (tmp_path / "marked").mkdir()
    (tmp_path / "marked/_SUCCESS").touch()
    count(topics)
    with pytest.raises(SparkEmbedError, match=r"does not exist|no file matches|no data files"):
        count(tmp_path / day, append=True)
    assert count(tmp_path / day, append=True, allow_empty=True).outcome == "unchanged"
    other = write_shards(tmp_path / "other", topic_lines(5, 7))
    assert count([tmp_path / day, other], append=True, allow_empty=True).shards == {"added": [f"{other}/part-00.txt"]}


def test_a_day_without_words_leaves_the_vectors(run, topics, store, tmp_path):
    run(topics)
    before, day = Store(store).path("vectors/sgns"), write_shards(tmp_path / "day", [], ["...", ""])
    pq.write_table(pa.table({"text": pa.array([], pa.string())}), day / "none.parquet")
    run(day, append=True, allow_empty=True)
    assert Store(store).path("vectors/sgns") == before


def test_an_empty_input_never_makes_an_empty_store(count, topics, tmp_path):
    with pytest.raises(SparkEmbedError, match="the corpus is empty"):
        count(tmp_path / "absent", append=True, allow_empty=True)
    count(topics)
    with pytest.raises(SparkEmbedError, match="--allow-empty needs --append"):
        count(tmp_path / "absent", allow_empty=True)
