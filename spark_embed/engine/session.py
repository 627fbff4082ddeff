"""Starts Spark for the command. Under spark-submit the cluster's settings are left alone."""

import contextlib
import logging
import os
import re
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import psutil
lazy from pyspark import SparkConf, SparkContext
lazy from pyspark.java_gateway import launch_gateway
lazy from pyspark.sql import SparkSession

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.s3.spark_defaults import spark_defaults
from spark_embed.engine.java import archive_options, find_java

QUIET_LOG = Path(__file__).with_name("quiet.properties")
CONNECT_PORT = 15002
LOCAL_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.python.daemon.module": "spark_embed.engine.daemon",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",  # a socket's path has at most 104 bytes
}
# This JVM only schedules, so it should start quickly and leave the cores to the kernels.
LOCAL_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def callers_session(spark: Any, inputs: Sequence[Any]) -> Any:
    """`spark`, or else a DataFrame's session, or else the active one; None if there is none."""
    for each in inputs:
        spark = spark or getattr(each, "sparkSession", None)
    if spark is None and "pyspark.sql" in sys.modules:
        return sys.modules["pyspark.sql"].SparkSession.getActiveSession()
    return spark


def has_context() -> bool:
    return "pyspark" in sys.modules and sys.modules["pyspark"].SparkContext._active_spark_context is not None


def start_context(master: str | None = None, verbose: bool = False, java_options: Sequence[str] = ()) -> SparkContext:
    if not verbose:
        _hide_python_warnings()
    # The JVM prints some lines whatever its log level. They are kept, in case they say why it did not start.
    with tempfile.TemporaryFile() as output, _ending_children_if_interrupted():
        try:
            if is_submitted():
                SparkContext._ensure_initialized()
                conf = SparkConf().setIfMissing("spark.ui.showConsoleProgress", "false")
                if master:
                    conf.setMaster(master)
                if not verbose and "log4j" not in conf.get("spark.driver.extraJavaOptions", ""):
                    conf.setIfMissing("spark.log.level", "OFF")
                return SparkContext.getOrCreate(conf)
            find_java()
            conf = _own_conf(master or "local[*]", verbose, java_options)
            if not (verbose or SparkContext._gateway):
                SparkContext._ensure_initialized(gateway=launch_gateway(conf, {"stdout": output, "stderr": output}))
            return SparkContext.getOrCreate(conf)
        except SparkEmbedError:
            raise
        except Exception as error:
            raise SparkEmbedError(
                f"Spark did not start: {_cause(error, output)}; check --master and Java's version, or add --verbose"
            ) from error


@contextlib.contextmanager
def _ending_children_if_interrupted() -> Iterator[None]:
    """A JVM that is still starting ignores Ctrl-C, and would not notice that this process has ended."""
    earlier = set(psutil.Process().children(recursive=True))
    try:
        yield
    except KeyboardInterrupt:
        for child in set(psutil.Process().children(recursive=True)) - earlier:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        raise


def local_session(master: str | None = None, verbose: bool = False) -> SparkSession:
    """A session for work on DataFrames: this process's own, or a client of the Connect server at an sc:// master."""
    if not (master and master.startswith("sc://")):
        start_context(master, verbose)
        return SparkSession.builder.getOrCreate()
    if not verbose:
        _hide_python_warnings()
    try:
        _check_listening(master)
        return SparkSession.builder.remote(master).getOrCreate()
    except ImportError as error:
        raise SparkEmbedError(f"Spark Connect needs more packages ({error}); install spark-embed[connect]") from error


def _check_listening(master: str) -> None:
    """Spark's client would retry in silence for ten minutes."""
    address = urlsplit(master)  # what follows the address may hold a token
    try:
        if not any(map(os.environ.get, ("grpc_proxy", "https_proxy", "http_proxy"))):
            socket.create_connection((address.hostname, address.port or CONNECT_PORT), timeout=20).close()
    except (OSError, ValueError) as error:
        raise SparkEmbedError(f"no Spark Connect server at {address.netloc} ({error}); check --master") from error


def _own_conf(master: str, verbose: bool, java_options: Sequence[str]) -> SparkConf:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = {"spark.app.name": "spark-embed", "spark.ui.showConsoleProgress": "false"}
    jvm = [] if verbose else [f'"-Dlog4j2.configurationFile={QUIET_LOG.as_uri()}"']
    defaults = spark_defaults()
    users_jvm = defaults.get("spark.driver.extraJavaOptions", "")
    if is_local_master(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        conf |= LOCAL_CONF
        jvm += [] if "GC" in users_jvm else [LOCAL_JVM]  # two collectors would stop the JVM
        jvm += java_options or archive_options()
    conf = {name: value for name, value in conf.items() if name not in defaults}
    conf["spark.driver.extraJavaOptions"] = " ".join([*jvm, users_jvm])
    return SparkConf().setMaster(master).setAll(list(conf.items()))


def _cause(error: Exception, output: IO[bytes]) -> str:
    if hasattr(error, "java_exception"):
        return str(error.java_exception).strip().splitlines()[0]
    output.seek(0)
    lines = output.read().decode(errors="replace").splitlines()
    said = [
        line for line in lines if line and not re.match(r"\s|WARNING|Setting |To adjust |Using Spark|Picked up", line)
    ]
    return ". ".join(said[:2]) or str(error).strip().partition("\n")[0]


def _hide_python_warnings() -> None:
    # Py4J logs a traceback on Ctrl-C, and another if the JVM has ended before it closes its connection.
    logging.getLogger("py4j.clientserver").addFilter(lambda record: "while shutting down" not in str(record.msg))
    logging.getLogger().addFilter(lambda record: "KeyboardInterrupt while sending" not in str(record.msg))
    warnings.filterwarnings("ignore", r"PySpark does not yet fully support pandas", FutureWarning)
