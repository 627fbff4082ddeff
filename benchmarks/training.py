"""Skip-gram, CBOW and fastText beside gensim and the official fastText."""

from benchmarks import corpora
from benchmarks.measure import ours, peer, quality, times

PEERS = {
    "sgns": ("gensim", "gensim_word2vec", {"sg": 1}),
    "cbow": ("gensim", "gensim_word2vec", {"alpha": 0.05}),
    "fasttext": ("fastText", "official_fasttext", {}),
}


def compare(bench, name, corpus, method, variants=({},), dim=100):
    label, function, options = PEERS[method]
    options = options | ({"vector_size": dim} if label == "gensim" else {})
    theirs = peer(function, lines=corpora.token_lines(bench, corpus), out=bench.vectors, **options)
    their_quality = quality(bench.vectors, bench)
    for variant in variants:
        run = ours("run", [corpus], bench.store, method=method, dim=dim, **variant)
        training = run.step(f"vectors/{method}")
        yield {
            "Corpus": name,
            "Job": ", ".join(
                [
                    method,
                    *[f"dim {dim}"] * (dim != 100),
                    *(f"{v} {k}".removesuffix(" interface") for k, v in variant.items()),
                ]
            ),
            "Training s": training,
            "Whole s": run.seconds,
            "Peer": label,
            "Peer training s": theirs.result["training"],
            "Peer whole s": theirs.seconds,
            "Training": times(theirs.result["training"], training),
            "Whole": times(theirs.seconds, run.seconds),
            "MB": run.megabytes,
            "Quality": quality(bench.store, bench),
            "Peer quality": their_quality,
        }


INTERFACES = ({}, {"interface": "spark-submit"}, {"interface": "Python API"})


def skipgram(bench):
    workers = ({"workers": 2, "threads": 1}, {"workers": 16})
    yield from compare(bench, "wiki", corpora.wiki(bench), "sgns", [*INTERFACES, *workers])
    yield from compare(bench, "wiki", corpora.wiki(bench), "sgns", dim=300)


def cbow_and_fasttext(bench):
    for method in ("cbow", "fasttext"):
        yield from compare(bench, "wiki", corpora.wiki(bench), method)


def other_corpora(bench):
    """With the peers' five epochs, and with our default, which is more on a small corpus."""
    both = ({"epochs": 5}, {})
    yield from compare(bench, "small", corpora.small(bench), "sgns", [{"epochs": 5}, *INTERFACES])
    for method in ("cbow", "fasttext"):
        yield from compare(bench, "small", corpora.small(bench), method, both)
    for method in ("sgns", "cbow"):
        yield from compare(bench, "Brown, Reuters", corpora.brown_and_reuters(bench), method, both)
    yield from compare(bench, "GCIDE", corpora.gcide(bench), "sgns")
