"""Runs plain functions as Spark tasks. Tasks exchange data through the store, and return only small results."""

import contextlib
import gc
import os
import pickle
import re
import sys
import time
import zipimport
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import Item, Result, in_threads
from spark_embed.base.s3.hadoop_options import aws_variables, settings_in
from spark_embed.engine.session import has_context, is_local_master, is_submitted, local_session, start_context

MOST_EXECUTORS = 4096  # a higher setting stands for "no limit"
_PYTHON_ERROR = re.compile(r"^\s*(?:[\w.]+\.)?(\w+(?:Error|Exception))(?:: (.*))?$", re.MULTILINE)


class Cluster:
    """The caller's SparkSession, or a Spark that starts when the first task needs it."""

    def __init__(self, spark: Any = None, master: str | None = None, verbose: bool = False) -> None:
        self._given, self._master, self._verbose = spark, master, verbose
        self.start_seconds = 0.0
        self._started = False

    @cached_property
    def session(self) -> Any:
        return self._given or local_session(self._master, self._verbose)

    @cached_property
    def context(self) -> Any:
        """The SparkContext, whose first job is two seconds quicker than SQL's; None over Spark Connect."""
        if self._given or (self._master or "").startswith("sc://"):
            return None if "connect" in type(self.session).__module__ else self.session.sparkContext
        began, is_ours = time.perf_counter(), not has_context()
        context = start_context(self._master, self._verbose)
        self.start_seconds, self._started = time.perf_counter() - began, is_ours
        return context

    @cached_property
    def conf(self) -> dict[str, str]:
        conf = dict(self.context.getConf().getAll()) if self.context else {}
        if self._given or not self.context:
            conf |= getattr(self.session.conf, "getAll", {})  # absent before Spark 4
        return conf

    @property
    def is_running(self) -> bool:
        return "context" in vars(self)

    def apply_storage_settings(self, urls: Iterable[str]) -> None:
        """Makes our S3 client follow Spark's fs.s3a.* settings. Where files tell them all, no Spark starts for it."""
        files.client_settings.pop("s3", None)
        is_elsewhere = "PYSPARK_SUBMIT_ARGS" in os.environ or (self._master or "").startswith("sc://")
        if is_submitted():
            self.context  # noqa: B018 (YARN fails a job that never starts Spark)
        if any(map(files.is_s3, urls)) and (self._given or is_submitted() or is_elsewhere):
            files.client_settings["s3"] = settings_in(self.conf, self.context)

    @property
    def is_local(self) -> bool:
        return is_local_master(self.conf.get("spark.master", ""))

    @property
    def task_cores(self) -> int:
        return max(1, int(float(self.conf.get("spark.task.cpus", 1))))

    @cached_property
    def local_slots(self) -> int | None:
        """Tasks that run at once on a local master. A cluster may grow or shrink, so it has no such number."""
        if not (self.is_local and self.context):
            return None
        return max(1, self.context.defaultParallelism // self.task_cores)

    @property
    def executors(self) -> int:
        if self.is_local:
            return 1
        conf = self.conf
        registered = self.context._jsc.sc().getExecutorMemoryStatus().size() - 1 if self.context else 0
        # Executors that were asked for may not have started yet.
        asked = int(conf.get("spark.executor.instances", 0))
        if conf.get("spark.dynamicAllocation.enabled", "").lower() == "true":
            asked = int(conf.get("spark.dynamicAllocation.maxExecutors", asked))
        elif "spark.cores.max" in conf and "spark.executor.cores" in conf:
            asked = int(conf["spark.cores.max"]) // int(conf["spark.executor.cores"])
        return max(1, registered, asked if asked <= MOST_EXECUTORS else 0)

    @property
    def width(self) -> int:
        """Into how many pieces a stage should be cut to use all cores."""
        cores = self.context.defaultParallelism if self.context else 8
        return max(2, cores, self.executors * self.task_cores)

    def threads_per_worker(self, workers: int) -> int:
        return self.task_cores * max(1, (self.local_slots or 0) // workers)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` of each item. A task with several cores takes that many items at once, if no executor idles."""
        items, cores = list(items), self.task_cores
        tasks = max(-(-len(items) // cores), self.executors)
        tasks = min(tasks, 4 * self.local_slots if self.local_slots else tasks, len(items))
        return self._run(partial(in_threads, function, threads=cores), items, tasks)

    def map_batches(self, function: Callable[[list[Item]], list[Result]], items: Iterable[Item]) -> list[Result]:
        """One task per item, but on a local master one per slot, so that its items can share their set-up."""
        items = list(items)
        return self._run(function, items, min(len(items), self.local_slots or len(items)))

    def once(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.map(lambda _: function(*arguments), [None])[0]

    def map_partitions(self, function: Callable[[Iterator[Any]], Result], frame: Any) -> list[Result]:
        """`function` of the Arrow batches of each partition of a DataFrame."""
        task = as_task(function)

        def pickled(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            yield pa.record_batch({"result": pa.array([pickle.dumps(task(batches))])})

        with task_failures(self.conf):
            return [pickle.loads(row.result) for row in frame.mapInArrow(pickled, "result binary").collect()]

    def _run(self, function: Callable[[list[Item]], list[Result]], items: list[Item], tasks: int) -> list[Result]:
        if not items:
            return []
        groups = [items[task::tasks] for task in range(tasks)]
        if self.context:
            with task_failures(self.conf):
                answers = self.context.parallelize(groups, tasks).map(as_task(function)).collect()
        else:
            answers = self.map_partitions(
                lambda batches: function(groups[next(batches)["id"][0].as_py()]), self.session.range(0, tasks, 1, tasks)
            )
        return [answers[index % tasks][index // tasks] for index in range(len(items))]

    def close(self) -> None:
        # A local JVM of our own ends with this process, a second sooner than if it is asked to.
        if self._started and (is_submitted() or not self.is_local):
            self.context.stop()


def as_task(function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`function`, with the driver's storage settings and one BLAS thread: our own threads fill the cores."""
    settings = {protocol: aws_variables() | each for protocol, each in files.client_settings.items()}
    return partial(_in_task, function, settings)


_MANY_OBJECTS = 20_000
_thread_pools: list[ThreadpoolController] = []


def _in_task(function: Callable[[Item], Result], client_settings: dict[str, Any], item: Item) -> Result:
    files.client_settings.clear()
    files.client_settings.update(client_settings)
    # Before each task PySpark has every cached archive read again, which takes longer than a small task.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
    if not _thread_pools:
        _thread_pools.append(ThreadpoolController())
    with _thread_pools[0].limit(limits=1):
        result = function(item)
    # PySpark collects garbage after each task, and would walk all of Numba's long-lived objects every time.
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()
    return result


@contextlib.contextmanager
def task_failures(conf: Mapping[str, str]) -> Iterator[None]:
    """Turns a failed Spark job into the one line that matters."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        text = str(error)
        found = [
            match for match in _PYTHON_ERROR.findall(text) if match[0] not in ("SparkException", "PythonException")
        ]
        ours = [message for kind, message in found if kind in ("SparkEmbedError", "StorageError", "AccessError")]
        if ours:
            raise SparkEmbedError(ours[0]) from None
        first_line = str(getattr(error, "java_exception", text)).strip().partition("\n")[0]
        cause = (
            ": ".join(filter(None, found[-1]))
            if found
            else first_line.removeprefix("org.apache.spark.SparkException: ")
        )
        if "ModuleNotFoundError" in text:
            cause = next((message for kind, message in found if kind == "ModuleNotFoundError"), cause)
            raise SparkEmbedError(
                f"an executor lacks a package ({cause}); ship it as docs/clusters.md shows"
            ) from error
        remedy = "run again to resume, with --verbose for more"
        if limit := conf.get("spark.executor.pyspark.memory"):
            remedy = f"if its address space ran out, raise spark.executor.pyspark.memory from {limit}; else {remedy}"
        raise SparkEmbedError(f"a Spark task failed: {cause}; {remedy}") from error
