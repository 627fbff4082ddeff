"""A master and two workers on loopback, driven by spark-submit."""

import contextlib
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import psutil
import pytest

from spark_embed import Store
from spark_embed.base import files
from tests.cluster.support import METHODS, ROOT, SMALL, assert_finds_topics, command, flags, text, vectors, wait_for


def freezing(folder):
    """The settings under which one worker stops itself in a round."""
    return {"executorEnv.PYTHONPATH": ROOT / "tests/cluster/freezing", "executorEnv.FROZEN_WORKER_LINK": folder / "pid"}


def freeze_in_a_round(standalone, job, folder):
    """Waits for that worker. Returns its executor's id and JVM, and the stopped processes."""
    wait_for((folder / "pid").is_symlink, job)
    worker = psutil.Process(int(os.readlink(folder / "pid")))
    [(number, executor)] = [pair for pair in standalone.executors().items() if pair[1] in worker.parents()]
    # Spark's daemon would kill the worker once its attempt is cancelled.
    worker.parent().suspend()
    return number, executor, [worker.parent(), worker]


def resume(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def test_a_killed_executor_and_a_killed_driver_change_no_bit(standalone, corpus, rounds, unbroken, tmp_path):
    store = tmp_path / "store"
    arguments = ["jobs/run.py", corpus, "--out", store, *flags(**rounds, workers=2)]
    with standalone.submit(tmp_path, *arguments, conf=freezing(tmp_path)) as job:
        number, executor, python = freeze_in_a_round(standalone, job, tmp_path)
        done = job.output.count(", loss")
        for process in [executor, *python]:
            process.kill()
        wait_for(lambda: job.output.count(", loss") >= done + 2, job)
        job.kill()
    lost = [end for end in job.events("TaskEnd") if end["Task End Reason"]["Reason"] == "ExecutorLostFailure"]
    assert [end["Task Info"]["Executor ID"] for end in lost] == [number]
    assert "2 worker(s) x 1 thread(s)" in job.output
    reported = job.output.count(", loss")

    rerun = standalone.submit(tmp_path, *arguments)
    output = rerun.finish()
    assert int(re.search(r"resuming after round (\d+)", output)[1]) in (reported, reported + 1)
    assert vectors(store).tobytes() == vectors(unbroken).tobytes()
    assert not re.search(r"INFO (DAGScheduler|TaskSetManager|BlockManager)", output)
    used = rerun.events("EnvironmentUpdate")[0]["Spark Properties"]
    assert used["spark.master"] == standalone.url
    assert "spark.python.daemon.module" not in used
    assert "log4j" not in used["spark.driver.extraJavaOptions"]


def test_speculation_under_dynamic_allocation_from_no_executors(standalone, corpus, rounds, unbroken, tmp_path):
    conf = {
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.shuffleTracking.enabled": "true",
        "dynamicAllocation.initialExecutors": 0,
        "dynamicAllocation.maxExecutors": 2,
        "dynamicAllocation.schedulerBacklogTimeout": "1s",
        "speculation": "true",
        "speculation.quantile": 0.5,
        "speculation.efficiency.enabled": "false",
        "speculation.minTaskRuntime": "3s",
    }
    store, arguments = tmp_path / "store", ["jobs/run.py", corpus, *flags(**rounds, workers=2)]
    with standalone.submit(tmp_path, *arguments, "--out", store, conf=conf | freezing(tmp_path)) as job:
        _, _, python = freeze_in_a_round(standalone, job, tmp_path)
        done = job.output.count(", loss")
        wait_for(lambda: job.output.count(", loss") >= done + 2, job)
        # The slow attempt wakes when its round is long over.
        resume(python)
        job.finish()
    tasks = [end["Task Info"] for end in job.events("TaskEnd") if end["Task End Reason"]["Reason"] == "Success"]
    assert any(task["Speculative"] for task in tasks)
    assert job.events("JobStart")[0]["Submission Time"] < job.events("ExecutorAdded")[0]["Timestamp"]
    assert vectors(store).tobytes() == vectors(unbroken).tobytes()


@pytest.fixture
def bare_python(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare/bin/python"
    assert subprocess.run([python, "-I", "-c", "import numpy"], capture_output=True).returncode
    return python


def shipping(folder):
    """The settings of docs/clusters.md. Unless a whole archive is given, the large libraries stay where they are."""
    if whole := os.environ.get("SPARK_EMBED_PACKAGES_ARCHIVE"):
        return {"archives": f"{whole}#packages", "executorEnv.PYTHONPATH": "packages"}
    with tarfile.open(folder / "packages.tar", "w") as archive:
        archive.add(ROOT / "spark_embed", "spark_embed")
    libraries = Path(np.__file__).parents[1]
    return {"archives": f"{folder}/packages.tar#packages", "executorEnv.PYTHONPATH": f"packages:{libraries}"}


def test_all_methods_with_shipped_packages(standalone, corpus, bare_python, tmp_path):
    conf = {"pyspark.python": bare_python, **shipping(tmp_path)}
    store, options = tmp_path / "store", flags(method=",".join(METHODS), **SMALL | {"epochs": 3})
    standalone.submit(tmp_path, "jobs/run.py", corpus, "--out", store, *options, conf=conf, PYTHONPATH=None).finish()
    for method in METHODS:
        assert_finds_topics(store, method)


def test_executors_without_our_packages_are_named(standalone, corpus, bare_python, tmp_path):
    conf = {"pyspark.python": bare_python, "task.maxFailures": 1, "cores.max": 1}
    job = standalone.submit(tmp_path, "jobs/count.py", corpus, "--out", tmp_path / "store", conf=conf, PYTHONPATH=None)
    assert re.search(r"^spark-embed: an executor lacks a package \(No module named", job.finish(1), re.MULTILINE)


def test_memory_advice_works_and_the_model_passes_no_message(standalone, tmp_path):
    words = 25_000
    (tmp_path / "words.txt").write_text(
        "".join(" ".join(f"w{n}" for n in range(start, start + 8)) + "\n" for start in range(0, words, 8))
    )
    store = tmp_path / "store"
    arguments = ["jobs/run.py", tmp_path / "words.txt", "--out", store, *flags(dim=512, min_count=1, epochs=1)]
    conf = {"driver.maxResultSize": "8m", "rpc.message.maxSize": 8, "executor.pyspark.memory": "980m"}
    refusal = standalone.submit(tmp_path, *arguments, conf=conf).finish(1)
    advice = re.search(r"^spark-embed: a worker needs [\d,]+ MB.* add --conf spark\.(\S+)=(\w+),", refusal, re.M)
    assert advice, refusal
    standalone.submit(tmp_path, *arguments, conf=conf | {advice[1]: advice[2]}).finish()
    assert vectors(store).nbytes > 50e6

    command(tmp_path, "export", store, "--format", "word2vec-bin", "--to", tmp_path / "vectors.bin").finish()
    command(tmp_path, "import", tmp_path / "vectors.bin", "--out", tmp_path / "again").finish()
    assert np.array_equal(vectors(tmp_path / "again", Store(tmp_path / "again").method()), vectors(store))


def test_executors_get_the_drivers_keys_and_settings(standalone, s3, seaweed, unbroken, tmp_path):
    for number in range(2):
        files.write(f"{s3}/corpus/{number}.txt", text(number).encode())
    job = standalone.submit(
        tmp_path,
        *("jobs/count.py", f"{s3}/corpus", "--out", f"{s3}/store".replace("s3:", "s3a:")),
        conf={"hadoop.fs.s3a.endpoint": f"127.0.0.1:{seaweed}", "hadoop.fs.s3a.connection.ssl.enabled": "false"},
        AWS_ENDPOINT_URL="http://127.0.0.1:1",
    )
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in job.finish() + str(job.events(""))
    assert Store(f"{s3}/store").read("vocabulary") == Store(unbroken).read("vocabulary")
