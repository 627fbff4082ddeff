"""What grows with the corpus: each step's storage requests and bytes, and the time that many shards take."""

import contextlib
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import spark_embed
from benchmarks import corpora
from benchmarks.measure import CORES, ours
from spark_embed.base import files
from spark_embed.base.progress import Reporter
from spark_embed.engine.in_process import InProcessEngine
from tests.cluster.proxy import Proxy
from tests.cluster.servers import SERVERS

# Segments have the same size in both corpora, as they have in any two large ones. With so little memory, even the
# smaller corpus takes the paths of a large job.
TOKENS, TOKENS_PER_SHARD = (200_000, 2_000_000), 50_000
OPTIONS = {"task_memory": 2, "workers": 4, "dim": 16, "epochs": 1, "window": 2, "buckets": 10_000, "phrases": True}
ASKED = {"method": "sgns,cbow,fasttext,glove,svd", "tables": "tfidf,ppmi,neighbours/sgns"}
SHARDS, TOKENS_PER_SMALL_SHARD = (10_000, 100_000), 100


@contextlib.contextmanager
def _recorded_s3():
    """A bucket on loopback, and the proxy that all requests go through."""
    with (
        tempfile.TemporaryDirectory() as folder,
        SERVERS["s3"](Path(folder)) as (bucket, variables),
        Proxy(int(variables["AWS_ENDPOINT_URL"].rpartition(":")[2])) as proxy,
        mock.patch.dict(os.environ, variables | {"AWS_ENDPOINT_URL": proxy.url}),
        mock.patch.dict(files.client_settings, clear=True),
    ):
        yield bucket, proxy


def _traffic_by_step(proxy, corpus, store):
    """The tasks run in this process, which makes the same requests of the store as Spark's would."""

    def so_far():
        uploaded = sum(int(headers.get("Content-Length", 0)) for _, _, headers in proxy.requests)
        return Counter(requests=len(proxy.requests), bytes=uploaded + proxy.bytes_sent)

    steps, stage, start = {}, Reporter.stage, so_far()

    @contextlib.contextmanager
    def recorded(reporter, name, reason):
        before = so_far()
        with stage(reporter, name, reason) as shown:
            yield shown
        steps[name] = so_far() - before

    with mock.patch.object(Reporter, "stage", recorded):
        spark_embed.run(corpus, store, spark=InProcessEngine(CORES), quiet=True, **OPTIONS, **ASKED)
    return steps | {"between the steps": so_far() - start - sum(steps.values(), Counter())}


def storage_requests(bench):
    with _recorded_s3() as (bucket, proxy):
        small, large = (
            _traffic_by_step(proxy, corpora.generated(bench, tokens, tokens // TOKENS_PER_SHARD), f"{bucket}/{tokens}")
            for tokens in TOKENS
        )
    for name in small:
        requests, sizes = ([each[name][measure] for each in (small, large)] for measure in ("requests", "bytes"))
        yield {
            "Step": name,
            **{f"Requests, {tokens:,} tokens": count for tokens, count in zip(TOKENS, requests, strict=True)},
            "Growth of requests": f"{requests[1] / requests[0]:.1f}x",
            **{f"kB, {tokens:,} tokens": size // 1000 for tokens, size in zip(TOKENS, sizes, strict=True)},
            "Growth of bytes": f"{sizes[1] / sizes[0]:.1f}x",
        }


def many_shards(bench):
    """`count`, without Spark's start."""
    seconds = {"first run": [], "nothing to do": [], "one more shard": []}
    for count in SHARDS:
        corpus, extra = corpora.generated(bench, count * TOKENS_PER_SMALL_SHARD, count), bench.work / "one-more.txt"
        shutil.copyfile(corpus / "part-00000.txt", extra)
        for (job, found), inputs in zip(seconds.items(), ([corpus], [corpus], [corpus, extra]), strict=True):
            run = ours("count", inputs, bench.store, fresh=job == "first run")
            assert (run.record["outcome"] == "unchanged") == (job == "nothing to do")
            found.append(run.without_start)
    for job, (few, many) in seconds.items():
        yield {
            "Job": job,
            f"{SHARDS[0]:,} shards s": few,
            f"{SHARDS[1]:,} shards s": many,
            "Growth": f"{many / few:.1f}x",
        }
