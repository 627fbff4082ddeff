"""python -m benchmarks [SUITE...]: runs suites, and writes their results into the docs."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from benchmarks import (
    corpora,
    counting,
    events,
    factors,
    faults,
    fine_tuning,
    growth,
    kernel,
    languages,
    large_models,
    neighbours,
    queries,
    refresh,
    releases,
    size,
    training,
    workers,
    writers,
    yarn,
)
from benchmarks.measure import REPOSITORY, measure, release_and_processor
from benchmarks.page import MEASURED_WITH, write_page

RESULTS = Path(__file__).with_name("results.json")
SUITES = {
    suite.__name__: suite
    for suite in (
        *(training.skipgram, training.skipgram_gensim, training.cbow, training.fasttext, training.other_corpora),
        *(training.peers_with_our_settings, training.interfaces),
        *(
            kernel.kernel_limit,
            kernel.two_threads,
            counting.tables,
            counting.glove,
            queries.queries,
            queries.million_words,
        ),
        *(size.tenfold, size.counting_memory, size.shapes, size.two_workers, size.estimates, size.billion),
        *(releases.earlier_release, workers.workers_time, large_models.large_vocabulary, large_models.bytes_moved),
        *(
            factors.large_factors,
            events.event_speed,
            events.event_growth,
            writers.one_writer,
            growth.storage_requests,
            growth.many_shards,
        ),
        *(neighbours.neighbour_table, fine_tuning.fine_tuning),
        yarn.yarn,
        # These keep a Spark session in this process, so they come last.
        refresh.one_shard,
        *(workers.workers_skipgram, workers.workers_cbow, workers.workers_fasttext, workers.workers_glove),
        *(workers.workers_settings, workers.workers_baselines),
        *(workers.workers_fasttext_cbow, workers.workers_big, languages.ngram_lengths),
        *(events.event_quality, events.event_upkeep, events.event_attributes),
        *(refresh.drift, faults.faults),
    )
}


class Bench(argparse.Namespace):
    @property
    def store(self):
        return self.work / "store"

    @property
    def vectors(self):
        return self.work / "peer.npz"

    def keeps(self, row):
        """Whether an earlier row lies outside what the options ask to renew."""
        asked = {"Corpus": self.corpus, "Method": self.method, "Words": self.words}
        return any(values and column in row and row[column] not in values for column, values in asked.items())

    def new_store(self):
        shutil.rmtree(self.store, ignore_errors=True)
        return self.store


def saved_results():
    return json.loads(RESULTS.read_text())


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}")
    for name, default, summary in (
        ("--shared", REPOSITORY.parent / "shared", "folder with corpus/wiki and eval"),
        ("--work", Path(tempfile.gettempdir()) / "spark-embed-benchmarks", "scratch folder, 60 GB for all suites"),
        ("--glove", None, "folder of Stanford's built GloVe programs"),
        ("--pword2vec", None, "Intel's pWord2Vec program, built with MKL"),
        ("--nltk-data", Path.home() / "nltk_data", "NLTK's data, with Brown and Reuters unpacked"),
        ("--gcide", "/usr/share/dictd/gcide.dict.dz", "the dictionary of Debian's dict-gcide"),
        ("--big", None, "folder of a corpus of some 90 million tokens, for workers_big"),
        ("--earlier-release", None, "checkout of an earlier release, for earlier_release"),
        ("--small-disk", None, "an empty file system of some 50 MB, which `faults` fills"),
    ):
        parser.add_argument(name, type=lambda path: Path(path).resolve(), default=default, help=summary)
    parser.add_argument("--corpus", action="append", choices=corpora.REAL, help="renew only this corpus's rows")
    parser.add_argument("--language", type=Path, action="append", help="folder with corpus and eval, for ngram_lengths")
    parser.add_argument("--seeds", type=int, default=1, help="runs behind each figure of the workers suites")
    parser.add_argument("--workers", type=int, action="append", choices=workers.COUNTS, help="renew only this column")
    parser.add_argument("--method", action="append", help="renew only this method, in the suites that loop over them")
    parser.add_argument("--words", type=int, action="append", help="size of a large vocabulary; a multiple of 800")
    parser.add_argument("--events", type=int, default=50_000_000, help="size of the log in event_speed")
    parser.add_argument("--worker-memory", type=int, default=2048, help="megabytes, for a large vocabulary")
    parser.add_argument("--runs", type=int, default=3, help="runs of both sides behind a timing of training")
    bench = parser.parse_args(namespace=Bench())
    names = bench.suites or list(SUITES)
    if unknown := set(names) - {*SUITES, "page"}:
        parser.error(f"there is no suite {unknown.pop()}")
    if "glove" in names and not bench.glove:
        parser.error("the suite glove needs --glove")
    if {"skipgram", "other_corpora", "peers_with_our_settings"} & set(names) and not bench.pword2vec:
        parser.error("the suites skipgram, other_corpora and peers_with_our_settings need --pword2vec")
    bench.work.mkdir(parents=True, exist_ok=True)
    names = [name for name in names if name != "page"]
    if names:
        measure(["spark-embed", "warm-up"])
    for name in names:
        bench.earlier = saved_results().get(name, ())
        rows = list(filter(bench.keeps, bench.earlier))
        for row in SUITES[name](bench):
            print(name, row, flush=True)
            row = {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
            rows.append(row | {MEASURED_WITH: release_and_processor()})
            # Read anew, since suites that time nothing may run side by side.
            RESULTS.write_text(json.dumps(saved_results() | {name: rows}, indent=1) + "\n")
    write_page(saved_results())


main()
