"""This code beside an earlier release's, job by job."""

import json
import shutil
import sys

from benchmarks import corpora
from benchmarks.measure import REPOSITORY, measure, median_run, quality

METHODS = ("sgns", "cbow", "fasttext", "glove", "svd")


def _command(checkout, *arguments):
    """The driver and Spark's workers both import the package from the working folder."""
    return measure([sys.executable, "-m", "spark_embed", *arguments], folder=checkout)


@corpora.on("small", "wiki")
def earlier_release(bench, corpus):
    """The checkout that --earlier-release names, with the same libraries. Each figure is the median of --runs."""

    def build(checkout, verb, *options):
        run = _command(checkout, verb, corpus, "--out", bench.new_store(), *options)
        run.record = json.loads(max((bench.store / "runs").iterdir()).read_text())
        return run

    def embed(checkout):
        shutil.rmtree(out := bench.work / "embedded", ignore_errors=True)
        return _command(checkout, "embed", stores[checkout], corpus, "--out", out)

    if not bench.earlier_release:
        return
    sides, stores = {"Earlier": bench.earlier_release, "Now": REPOSITORY}, {}
    for job in ("count", *(bench.method or METHODS), "embed"):
        row = {"Job": job}
        for side, checkout in sides.items():
            if job == "embed":
                run = median_run(lambda checkout=checkout: embed(checkout), bench.runs)
            else:
                arguments = ["count"] if job == "count" else ["run", "--method", job]
                run = median_run(lambda checkout=checkout, arguments=arguments: build(checkout, *arguments), bench.runs)
                print(side, job, {step: round(seconds, 2) for step, seconds in run.record["step_seconds"].items()})
            if job in METHODS and checkout not in stores:
                stores[checkout] = shutil.copytree(bench.store, _emptied(bench.work / f"store-{side}"))
            row |= {
                f"{side} s": run.seconds,
                f"{side} quality": quality(bench.store, bench) if job in METHODS else None,
            }
        yield row | {"Time": f"{row['Now s'] / row['Earlier s']:.2f}x"}


def _emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return folder
