"""Skip-gram, CBOW and fastText beside Intel's pWord2Vec, gensim and the official fastText."""

import re
import shutil
from functools import partial

from benchmarks import corpora
from benchmarks.measure import CORES, INTERFACES, measure, median_run, ours, peer, quality, through, times
from benchmarks.peers import save, with_contexts
from tests.gensim_peer import gensim_models

GENSIM = {"sgns": {"sg": 1}, "cbow": {"alpha": 0.05}}


def pword2vec(bench, lines, method, dim=100, alpha=0.025):
    """It prints its speed as it trains, and the seconds follow from that."""
    options = "-size", dim, "-alpha", alpha, "-sample", 1e-4, "-threads", CORES, "-binary", 1
    run = measure([bench.pword2vec, "-train", lines, "-output", out := bench.work / "pword2vec.bin", *options])
    tokens = 5 * int(re.search(r"Words in train file: (\d+)", run.output)[1])
    run.training = tokens / 1000 / float(re.findall(r"Words/sec: ([\d.]+)k", run.output)[-1])
    keyed = gensim_models().KeyedVectors.load_word2vec_format(out, binary=True, unicode_errors="replace")
    save(bench.vectors, keyed.index_to_key, keyed.vectors)
    return run


def gensim(bench, lines, method, dim=100, **options):
    return _timing_itself("gensim_word2vec", bench, lines, vector_size=dim, **GENSIM[method] | options)


def official_fasttext(bench, lines, method, dim=100):
    return _timing_itself("official_fasttext", bench, lines, dim=dim)


def _timing_itself(name, bench, lines, **options):
    run = peer(name, lines=lines, out=bench.vectors, **options)
    run.training = run.result["training"]
    return run


PEERS = {"pWord2Vec": pword2vec, "gensim": gensim, "fastText": official_fasttext}


def compare(bench, corpus, method, label, variants=({},), dim=100):
    """Both sides run --runs times, with their input in the page cache."""
    theirs = median_run(partial(PEERS[label], bench, corpora.token_lines(bench, corpus), method, dim), bench.runs)
    their_quality = quality(bench.vectors, bench)
    for variant in variants:
        run = median_run(partial(ours, "run", [corpus], bench.store, method=method, dim=dim, **variant), bench.runs)
        training = run.step(f"vectors/{method}")
        yield {
            "Job": ", ".join([method, *[f"dim {dim}"] * (dim != 100), *(f"{v} {k}" for k, v in variant.items())]),
            "Runs": bench.runs,
            "Training s": training,
            "Whole s": run.seconds,
            "Peer": label,
            "Peer training s": theirs.training,
            "Peer whole s": theirs.seconds,
            "Training": times(theirs.training, training),
            "Whole": times(theirs.seconds, run.seconds),
            "MB": run.megabytes,
            "Quality": quality(bench.store, bench),
            "Peer quality": their_quality,
        }


@corpora.on("wiki")
def skipgram(bench, corpus):
    yield from compare(bench, corpus, "sgns", "pWord2Vec")


@corpora.on("wiki")
def skipgram_gensim(bench, corpus):
    yield from compare(bench, corpus, "sgns", "gensim")


@corpora.on("wiki")
def cbow(bench, corpus):
    yield from compare(bench, corpus, "cbow", "gensim")


@corpora.on("wiki")
def fasttext(bench, corpus):
    yield from compare(bench, corpus, "fasttext", "fastText")


@corpora.on("small", "Brown, Reuters", "GCIDE")
def other_corpora(bench, corpus):
    """With the peers' five epochs, and with our default, which is more on all but GCIDE."""
    for method, label in ("sgns", "pWord2Vec"), ("cbow", "gensim"), ("fasttext", "fastText"):
        yield from compare(bench, corpus, method, label, [{}] if corpus.name == "gcide" else [{"epochs": 5}, {}])


@corpora.on("wiki")
def peers_with_our_settings(bench, corpus):
    """How much of our lead in quality a peer gains from our rate, and from adding its context vectors."""
    for method, label, rate in ("sgns", "pWord2Vec", 0.05), ("sgns", "gensim", 0.05), ("cbow", "gensim", 0.1):
        PEERS[label](bench, corpora.token_lines(bench, corpus), method, alpha=rate)
        both = quality(with_contexts(bench.vectors), bench) if label == "gensim" else None
        yield {"Job": method, "Peer": label, "With our rate": quality(bench.vectors, bench), "And w + c": both}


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
