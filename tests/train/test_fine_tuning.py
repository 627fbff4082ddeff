"""Training from pretrained vectors keeps their words and their space."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from spark_embed import Store, WordVectors, embed_files
from spark_embed.train import fine_tuning
from tests.corpora import rows, topic_lines, topic_of, write_shards


@pytest.mark.parametrize("method", ["sgns", "fasttext", "glove"])
def test_pretrained_words_and_their_space_stay_through_a_refresh(run, store, topics, tmp_path, monkeypatch, method):
    monkeypatch.setattr(fine_tuning, "PART_VALUES", 16 * 7)  # many parts, some with no word to carry
    run(topics, tmp_path / "general", method=method)
    general = WordVectors.of(tmp_path / "general")
    corpus = write_shards(tmp_path / "field", topic_lines(400, 2, ("cat", "ship"), words=27))
    added = [[], topic_lines(30, 3, ("star",), words=5)]
    for shard, lines in enumerate(added, 1):
        write_shards(corpus, lines, first=shard)
        run(corpus, method=method, init_from=tmp_path / "general")
        tuned, own = WordVectors.of(store), rows(store, "vocabulary", "word", "count")
        carried = [word for word in general.words.to_pylist() if word not in dict(own)]
        assert Store(store).vectors().training.warm == bool(lines)
        assert len(carried) == (45 if lines else 50)
        assert rows(store, f"vectors/{method}", "word", "count") == [*own, *((word, 0) for word in carried)]
        assert rows(store, f"vectors/{method}", "id") == [(number,) for number in range(104)]
        assert np.array_equal(tuned.vectors_of(carried)[0], general.vectors_of(carried)[0])
        nearest = general.words_at(np.argmax(tuned.matrix @ general.matrix.T / general.norms, axis=1))
        assert list(map(topic_of, nearest)) == list(map(topic_of, tuned.words.to_pylist()))


def test_a_pretrained_word_with_a_capital_is_found_from_lower_cased_text(run, engine, store, topics, tmp_path):
    (tmp_path / "given.vec").write_text("3 4\nLondon 1 2 3 4\ncat1 0 1 0 0\nship1 0 0 1 0\n")
    run(topics, dim=4, init_from=tmp_path / "given.vec")
    assert WordVectors.of(store).vector("london").tolist() == [1, 2, 3, 4]
    embed_files(write_shards(tmp_path / "asked", ["To London!"]), store, tmp_path / "out", spark=engine)
    assert pq.read_table(tmp_path / "out")["vector"].to_pylist() == [[1, 2, 3, 4]]


def test_a_word_leans_on_its_pretrained_vector_by_its_count(run, topics, tmp_path, monkeypatch):
    run(topics, tmp_path / "general", method="glove", epochs=2)
    corpus = write_shards(tmp_path / "field", topic_lines(400, 2, ("cat", "ship")))
    run(corpus, tmp_path / "leaning", epochs=1, init_from=tmp_path / "general")
    monkeypatch.setattr(fine_tuning, "PRIOR_COUNT", 0)
    run(corpus, tmp_path / "trained", epochs=1, init_from=tmp_path / "general")
    words, counts = zip(*rows(tmp_path / "trained", "vocabulary", "word", "count"), strict=True)
    pretrained, trained, leaning = (
        WordVectors.of(tmp_path / name).vectors_of(words)[0] for name in ("general", "trained", "leaning")
    )
    counts = np.array(counts)[:, None]
    np.testing.assert_allclose(leaning, (counts * trained + 100 * pretrained) / (counts + 100), atol=1e-5)
    assert np.linalg.norm(trained, axis=1).sum() == pytest.approx(np.linalg.norm(pretrained, axis=1).sum(), rel=1e-4)
    assert not np.allclose(trained, pretrained, atol=0.01)
