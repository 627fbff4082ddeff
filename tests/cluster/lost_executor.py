"""`python -m tests.cluster.lost_executor CORPUS STORE LOGS`: counts while an executor dies in mid-shuffle."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import psutil
from pyspark.sql import SparkSession

import spark_embed
from spark_embed.engine.spark import SparkEngine
from spark_embed.steps import cooccurrence
from tests.cluster.support import QUICK_JVM
from tests.engine import contract

corpus, store, logs = sys.argv[1:]
write_rows = cooccurrence._write_rows


def write_or_die(*arguments):
    """Rows are written by the receivers, so every sender's output exists. The first kills all executors."""
    with contextlib.suppress(FileExistsError):
        Path(logs, "killed").mkdir()
        own = next(parent for parent in psutil.Process().parents() if "--executor-id" in parent.cmdline())
        for child in own.parent().children():
            with contextlib.suppress(psutil.NoSuchProcess):  # the driver also runs short commands
                if "--executor-id" in child.cmdline():
                    child.kill()
        os._exit(1)
    return write_rows(*arguments)


settings = {
    "master": "local-cluster[2,2,512]",  # a master and two workers in the driver's JVM, and executors of their own
    "cores.max": 4,
    "executor.cores": 2,
    "task.cpus": 2,
    "executor.memory": "512m",
    "executor.extraJavaOptions": QUICK_JVM,
    "driver.extraJavaOptions": QUICK_JVM,
    "driver.host": "127.0.0.1",
    "scheduler.minRegisteredResourcesRatio": 1,
    "scheduler.maxRegisteredResourcesWaitingTime": "300s",
    "shuffle.io.maxRetries": 0,
    "python.daemon.module": "spark_embed.engine.daemon",
    "ui.enabled": "false",
    "eventLog.enabled": "true",
    "eventLog.dir": logs,
    "eventLog.compress": "false",
    "eventLog.rolling.enabled": "false",
}
with SparkSession.builder.config(
    map={f"spark.{name}": value for name, value in settings.items()}
).getOrCreate() as spark:
    contract.check(engine := SparkEngine(spark))
    contract.check_uses_both_cores(engine)
    with mock.patch.object(cooccurrence, "_write_rows", write_or_die):
        spark_embed.count(corpus, store, spark=engine, tables="cooccurrence", window=1, task_memory=1)
