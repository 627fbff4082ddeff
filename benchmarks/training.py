"""Skip-gram, CBOW and fastText beside gensim and the official fastText."""

import shutil
from functools import partial

from benchmarks import corpora
from benchmarks.measure import INTERFACES, median_run, ours, peer, quality, through, times

PEERS = {
    "sgns": ("gensim", "gensim_word2vec", {"sg": 1}),
    "cbow": ("gensim", "gensim_word2vec", {"alpha": 0.05}),
    "fasttext": ("fastText", "official_fasttext", {}),
}


def compare(bench, corpus, method, variants=({},), dim=100, runs=1):
    label, function, options = PEERS[method]
    options = options | ({"vector_size": dim} if label == "gensim" else {})
    theirs = peer(function, lines=corpora.token_lines(bench, corpus), out=bench.vectors, **options)
    their_quality = quality(bench.vectors, bench)
    for variant in variants:
        run = median_run(partial(ours, "run", [corpus], bench.store, method=method, dim=dim, **variant), runs)
        training = run.step(f"vectors/{method}")
        yield {
            "Job": ", ".join(
                [
                    method,
                    *[f"dim {dim}"] * (dim != 100),
                    *(f"{v} {k}" for k, v in variant.items()),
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


@corpora.on("wiki")
def skipgram(bench, corpus):
    yield from compare(bench, corpus, "sgns", ({}, {"workers": 2, "threads": 1}, {"workers": 16}), runs=3)
    yield from compare(bench, corpus, "sgns", dim=300, runs=3)


@corpora.on("wiki")
def cbow(bench, corpus):
    yield from compare(bench, corpus, "cbow", runs=3)


@corpora.on("wiki")
def fasttext(bench, corpus):
    yield from compare(bench, corpus, "fasttext")


@corpora.on("small", "Brown, Reuters", "GCIDE")
def other_corpora(bench, corpus):
    """With the peers' five epochs, and with our default, which is more on all but GCIDE."""
    for method in PEERS:
        yield from compare(bench, corpus, method, [{}] if corpus.name == "gcide" else [{"epochs": 5}, {}])


@corpora.on("small", "wiki")
def interfaces(bench, corpus):
    def embed(interface):
        shutil.rmtree(out := bench.work / "embedded", ignore_errors=True)
        arguments = [bench.store, corpus, "--out", out]
        return through(interface, "embed", arguments, "embed_files", [corpus, bench.store, out], {})

    jobs = {"`count`": partial(ours, "count", [corpus], bench.store)}
    for method in ("svd", "glove", "fasttext", "cbow", "sgns"):
        jobs[method] = partial(ours, "run", [corpus], bench.store, method=method)
    for job, run in (jobs | {"`embed`": embed}).items():
        runs = {interface: run(interface) for interface in INTERFACES}
        yield (
            {"Job": job}
            | {f"{interface} s": measured.seconds for interface, measured in runs.items()}
            | {"MB": max(measured.megabytes for measured in runs.values())}
        )
