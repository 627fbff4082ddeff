"""The engine on Spark, classic or over Connect."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.s3.hadoop_options import settings_in
from spark_embed.engine.operations import Emit, Engine, Hop
from spark_embed.engine.session import (
    callers_session,
    has_context,
    is_local_master,
    is_submitted,
    local_session,
    start_context,
)
from spark_embed.engine.shuffle import own_group, shuffle_frame, shuffle_rdd
from spark_embed.engine.tasks import as_task, task_failures

MOST_EXECUTORS = 4096  # a higher setting stands for "no limit"


def engine_for(spark: Any, inputs: Sequence[Any] = (), master: str | None = None, verbose: bool = False) -> Engine:
    """The engine behind an interface's argument `spark`."""
    return spark if isinstance(spark, Engine) else SparkEngine(callers_session(spark, inputs), master, verbose)


class SparkEngine(Engine):
    """The caller's SparkSession, or a Spark that starts when the first task needs it."""

    def __init__(self, spark: Any = None, master: str | None = None, verbose: bool = False) -> None:
        self._given, self._master, self._verbose = spark, master, verbose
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
        on_interrupt, context = signal.getsignal(signal.SIGINT), start_context(self._master, self._verbose)
        # PySpark's handler calls the JVM in the middle of another call, which fails with a traceback.
        if is_ours and callable(on_interrupt) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        self.start_seconds, self._started = time.perf_counter() - began, is_ours
        return context

    @cached_property
    def conf(self) -> dict[str, str]:  # type: ignore[override]
        conf = dict(self.context.getConf().getAll()) if self.context else {}
        if self._given or not self.context:
            conf |= self.session.conf.getAll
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

    @cached_property
    def task_cores(self) -> int:  # type: ignore[override]
        return max(1, int(float(self.conf.get("spark.task.cpus", 1))))

    @cached_property
    def local_slots(self) -> int | None:  # type: ignore[override]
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
        return max(super().width, self.context.defaultParallelism if self.context else 8)

    def map_partitions[Result](self, function: Callable[[Iterator[Any]], Result], frame: Any) -> list[Result]:
        task = as_task(function)

        def pickled(batches: Iterator[Any]) -> Iterator[Any]:
            yield pa.record_batch({"result": pa.array([pickle.dumps(task(batches))])})

        with task_failures(self.conf):
            return [pickle.loads(row.result) for row in frame.mapInArrow(pickled, "result binary").collect()]

    def _run[Item, Result](self, function: Callable[[Item], Result], groups: list[Item]) -> list[Result]:
        if not self.context:
            return self.map_partitions(lambda batches: function(own_group(groups, batches)), self._numbers(len(groups)))
        with task_failures(self.conf):
            return self.context.parallelize(groups, len(groups)).map(as_task(function)).collect()

    def _shuffle[Item](self, groups: list[list[tuple[int, Item]]], emit: Emit[Item], hops: Sequence[Hop]) -> list[Any]:
        with task_failures(self.conf):
            if self.context:
                results = shuffle_rdd(self.context.parallelize(groups, len(groups)), emit, hops, self.task_cores)
            else:
                results = shuffle_frame(self._numbers(len(groups)), groups, emit, hops, self.task_cores)
        return [results[key] for key in range(hops[-1].keys)]

    def _numbers(self, tasks: int) -> Any:
        return self.session.range(0, tasks, 1, tasks)

    def close(self) -> None:
        # A local JVM of our own ends with this process, a second sooner than if it is asked to.
        if self._started and (is_submitted() or not self.is_local):
            self.context.stop()
