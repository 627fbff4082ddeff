"""Starts Spark for the command. Under spark-submit the cluster's settings are left alone."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from spark_embed.errors import SparkEmbedError

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

QUIET_LOG = Path(__file__).with_name("quiet.properties")
LOCAL_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.python.daemon.module": "spark_embed.cluster.daemon",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",  # a socket's path has at most 104 bytes
}
# This JVM only schedules, so it should start quickly and leave the cores to the kernels.
LOCAL_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def start_context(master: str | None = None, verbose: bool = False) -> "SparkContext":
    from pyspark import SparkConf, SparkContext

    conf = SparkConf().set("spark.ui.showConsoleProgress", "false")
    if master:
        conf.setMaster(master)
    if not is_submitted():
        _find_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        jvm = "" if verbose else f'"-Dlog4j2.configurationFile={QUIET_LOG.as_uri()}"'
        if is_local_master(master or "local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            conf.setMaster(master or "local[*]").setAll(list(LOCAL_CONF.items()))
            jvm += " " + LOCAL_JVM
        conf.setAppName("spark-embed").set("spark.driver.extraJavaOptions", jvm)
    try:
        context = SparkContext.getOrCreate(conf)
    except Exception as error:
        cause = str(getattr(error, "java_exception", error)).strip().splitlines()[0]
        raise SparkEmbedError(f"Spark did not start: {cause}; check --master and Java 17+, or add --verbose") from error
    if not verbose:
        context.setLogLevel("OFF")
    return context


def local_session(master: str | None = None, verbose: bool = False) -> "SparkSession":
    """A session for work on DataFrames: this process's own, or a client of the Connect server at an sc:// master."""
    from pyspark.sql import SparkSession

    if master and master.startswith("sc://"):
        return SparkSession.builder.remote(master).getOrCreate()
    start_context(master, verbose)
    return SparkSession.builder.getOrCreate()


def _find_java() -> None:
    beside_python = Path(sys.prefix) / "java" / "lib" / "jvm"  # where scripts/setup puts it
    home = os.environ.get("JAVA_HOME")
    if home and not shutil.which("java", path=f"{home}/bin"):
        raise SparkEmbedError(f"Spark needs Java, and JAVA_HOME={home} has no bin/java; correct or unset JAVA_HOME")
    if not home and not shutil.which("java"):
        if not beside_python.is_dir():
            raise SparkEmbedError(
                "Spark needs Java 17 or later, and none was found; install it with "
                "`conda install -c conda-forge openjdk=17` or `apt-get install openjdk-17-jre-headless`"
            )
        os.environ["JAVA_HOME"] = str(beside_python)
