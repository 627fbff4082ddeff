"""What our command says when Spark starts or cannot, and the checks before the work."""

import re
import shutil
from types import SimpleNamespace

import pytest

from spark_embed import SparkEmbedError
from spark_embed.engine.executors import check_access, worker_bytes
from spark_embed.engine.spark import SparkEngine
from tests.cluster.support import ROOT, command, free_ports


def only_line(folder, source, *options, **environment):
    run = command(folder, "count", source, "--out", folder / "store", "--quiet", *options, **environment)
    (line,) = run.finish(1).splitlines()
    return line


def test_a_failing_task_is_one_line(tmp_path):
    (tmp_path / "broken.jsonl").write_text('{"text": "fine"}\n{"text": "cut\n')
    assert "broken.jsonl" in only_line(tmp_path, tmp_path / "broken.jsonl")


def test_no_java_is_one_line(corpus, tmp_path):
    assert "has no bin/java" in only_line(tmp_path, corpus, JAVA_HOME=tmp_path)


def test_a_jvm_that_cannot_start_says_why(corpus, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.driver.memory lots\n")
    assert "Invalid maximum heap size" in only_line(tmp_path, corpus)


def test_a_wrong_master_is_one_line(corpus, tmp_path):
    assert "Master must either be yarn" in only_line(tmp_path, corpus, "--master", "nonsense")
    assert "no Spark Connect server" in only_line(tmp_path, corpus, "--master", f"sc://127.0.0.1:{free_ports(1)[0]}")


class Elsewhere(SparkEngine):
    """Runs real tasks, while `before` and `after` play the difference between two machines' disks."""

    local_slots = None
    before = after = staticmethod(lambda: None)

    def once(self, function, *arguments):
        self.before()
        result = super().once(function, *arguments)
        self.after()
        return result


def test_the_probe_finds_storage_that_is_not_shared(spark, corpus, tmp_path):
    cluster, shard, folder = Elsewhere(spark), str(corpus / "0.txt"), tmp_path / "probe"
    check_access(cluster, [shard], str(folder), print)
    assert not folder.exists()
    with pytest.raises(SparkEmbedError, match=r"an executor cannot use .*absent\.txt"):
        check_access(cluster, [str(corpus / "absent.txt")], str(tmp_path / "other"), print)
    cluster.after = lambda: shutil.rmtree(folder)
    with pytest.raises(SparkEmbedError, match="the driver does not see what executors write"):
        check_access(cluster, [shard], str(folder), print)
    cluster.before = cluster.after
    with pytest.raises(SparkEmbedError, match=r"an executor cannot use .*from-driver"):
        check_access(cluster, [shard], str(folder), print)


@pytest.mark.parametrize("master", ["yarn", "k8s://https://127.0.0.1"])
def test_a_container_limits_its_workers(master):
    conf = {"spark.master": master, "spark.executor.cores": "2", "spark.executor.memoryOverhead": "400m"}
    cluster = SimpleNamespace(conf=conf, local_slots=None, task_cores=1, once=lambda *_: (1 << 40, 0, 0))
    with pytest.raises(SparkEmbedError, match=r"2 at once.*spark\.executor\.memoryOverhead=2048m"):
        worker_bytes(cluster, None, 4)
    conf["spark.executor.memoryOverhead"] = "4g"
    assert 1 << 30 < worker_bytes(cluster, None, 4) < 2 << 30
    assert worker_bytes(cluster, 100, 4) == 100 << 20


def test_after_warming_up_java_uses_the_archive_and_nothing_is_compiled(corpus, tmp_path):
    cache, loaded = tmp_path / "a cache", tmp_path / "loaded.log"
    said = command(tmp_path, "warm-up", XDG_CACHE_HOME=cache).finish()
    made = set(cache.rglob("*"))
    kernels = ROOT / "spark_embed/kernels"
    compiled = {path.name.partition("-")[0] for path in (*cache.rglob("*.nbc"), *kernels.glob("compiled/*/*"))}
    defined = re.findall(r"@kernel\ndef (\w+)", "".join(path.read_text() for path in kernels.glob("*.py")))
    assert len(defined) > 20 and not set(defined) - compiled
    logging = f"-Xlog:class+load:file={loaded}"
    command(
        tmp_path, "run", corpus, "--out", tmp_path / "store", XDG_CACHE_HOME=cache, JAVA_TOOL_OPTIONS=logging
    ).finish()
    assert set(cache.rglob("*")) == made
    is_archived = "org.apache.spark.SparkContext source: shared objects file" in loaded.read_text()
    assert is_archived != ("made no archive" in said)
