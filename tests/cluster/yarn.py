"""Submits jobs to the YARN of servers.py."""

import os
import time
from pathlib import Path

import pyspark

from tests.cluster.support import QUICK_JVM, ROOT, Process

SPARK_HOME = Path(pyspark.__file__).parent


class Job(Process):
    """jobs/run.py in cluster mode, with conf/yarn.conf scaled down and the shipping settings of docs/clusters.md."""

    def __init__(self, archive, python, *arguments, conf=None, libraries=(), **environment):
        self.cluster = Path(os.environ["HADOOP_CONF_DIR"]).parent
        path = ":".join(["packages", *map(str, libraries)])
        settings = {
            "yarn.dist.archives": f"{archive}#packages",
            "executorEnv.PYTHONPATH": path,
            "yarn.appMasterEnv.PYTHONPATH": path,
            "pyspark.python": python,
            "executor.instances": 2,
            "executor.cores": 1,
            "task.cpus": 1,
            "executor.memoryOverhead": "3g",  # so that no node has room for the driver and both executors
            "yarn.jars": f"local:{SPARK_HOME}/jars/*",
            "ui.enabled": "false",
            "driver.extraJavaOptions": QUICK_JVM,
            "executor.extraJavaOptions": QUICK_JVM,
        } | (conf or {})
        line = [SPARK_HOME / "bin/spark-submit", "--deploy-mode", "cluster"]
        line += ["--properties-file", ROOT / "conf/yarn.conf"]
        line += [part for name, value in settings.items() for part in ("--conf", f"spark.{name}={value}")]
        self._earlier = set(self.cluster.glob("node-*/logs/*"))
        super().__init__(
            [*line, ROOT / "jobs/run.py", *arguments],
            self.cluster / f"submit-{time.monotonic_ns()}.log",
            SPARK_HOME=SPARK_HOME,
            SPARK_SUBMIT_OPTS=QUICK_JVM,
            SPARK_LOCAL_IP="127.0.0.1",
            PYTHONPATH=None,
            PYSPARK_PYTHON=None,
            **environment,
        )

    def said(self, attempt=1):
        """What the driver has printed. It runs in the first container of each attempt."""
        logs = self.cluster.glob(f"node-*/logs/*/container_*_{attempt:02}_000001/stdout")
        return "".join(log.read_text(errors="replace") for log in logs if log.parents[1] not in self._earlier)

    @property
    def output(self):
        return super().output + self.said(1) + self.said(2)

    def compiled_kernels(self):
        """The containers share a home folder, and would cache there whatever they compiled."""
        return [file.name for file in self.cluster.glob("home/**/*.nbc")]
