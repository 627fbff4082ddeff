"""Vectors from wiki, trained further on a hundredth as much text from another field: Python's documentation."""

import re

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import CORES, ours
from spark_embed import WordVectors
from spark_embed.cli.demo import installed_paragraphs
from tests.gensim_peer import gensim_models

HIDDEN, FEWEST_USES, STOP_WORDS = 100, 20, 200


def fine_tuning(bench):
    """Some words of the field are hidden from the start, and should land near the vectors that they had."""
    random, lines = np.random.default_rng(0), [re.findall(r"[^\W_]+", each.lower()) for each in installed_paragraphs()]
    lines = [lines[place] for place in random.permutation(len(lines))]
    lines = lines[: np.searchsorted(np.cumsum(list(map(len, lines))), corpora.WIKI_TOKENS // 100)]
    (field := bench.work / "field.txt").write_text("".join(" ".join(line) + "\n" for line in lines))
    ours("run", [corpora.wiki(bench)], general_store := bench.work / "general")
    general = WordVectors.of(general_store)
    ids = general.ids([word for line in lines for word in line])
    used = np.flatnonzero(np.bincount(ids[ids >= 0]) >= FEWEST_USES)
    hidden = random.choice(used[used >= STOP_WORDS], HIDDEN, replace=False)
    shown = np.setdiff1d(np.arange(len(general)), hidden)
    start = WordVectors(general.take_words(shown), general.rows(shown))
    spark_embed.export_vectors(start, file := bench.work / "start.bin", "word2vec-bin")
    ours("run", [field], bench.store, init_from=file)

    def row(job, tuned, has_hidden=True):
        common = WordVectors(start.words, tuned.vectors_of(start.words)[0])
        found = {"Job": job, "Quality": spark_embed.quality(spark_embed.evaluate(common, bench.shared / "eval"))}
        if not has_hidden:
            return found | {"Median rank": None, "Median cosine": None}
        cosines = tuned.unit_rows(tuned.ids(general.take_words(hidden))) @ general.unit_rows(np.arange(len(general))).T
        own = cosines[np.arange(HIDDEN), hidden]
        ranks = 1 + (cosines > own[:, None]).sum(axis=1)
        return found | {"Median rank": int(np.median(ranks)), "Median cosine": float(np.median(own))}

    yield row("the start", start, has_hidden=False)
    yield row("`--init-from`", WordVectors.of(bench.store, "sgns"))
    yield row("gensim, from the same vectors", _continued_by_gensim(start, lines))


def _continued_by_gensim(start, lines):
    model, words = gensim_models().Word2Vec(sg=1, workers=CORES), start.words.to_pylist()
    model.build_vocab(lines)
    ids, vectors = start.ids(model.wv.index_to_key), model.wv.vectors
    vectors[ids >= 0] = start.rows(ids[ids >= 0])
    model.wv.vectors = vectors
    model.train(lines, total_examples=len(lines), epochs=5)
    others = np.setdiff1d(np.arange(len(words)), ids)
    all_words = [*model.wv.index_to_key, *(words[place] for place in others)]
    return WordVectors(all_words, np.vstack([model.wv.vectors, start.rows(others)]))
