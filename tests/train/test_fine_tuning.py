"""Training from pretrained vectors keeps their words and their space."""

import numpy as np
import pytest

from spark_embed import Store, WordVectors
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
        moved = np.linalg.norm(tuned.vectors_of(general.words)[0] - general.matrix, axis=1)
        assert (moved < 0.4 * general.norms).all()
        for new in ("cat25", "ship26"):
            assert topic_of(general.words[np.argmax(general.matrix @ tuned.vector(new) / general.norms)].as_py()) in new
