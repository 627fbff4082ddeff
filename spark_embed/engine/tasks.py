"""What surrounds a function in a Spark task, and what the driver makes of its failure."""

import contextlib
import gc
import re
import sys
import zipimport
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from spark_embed.base import files
from spark_embed.base.errors import DamageError, SparkEmbedError
from spark_embed.base.s3.hadoop_options import aws_variables

_PYTHON_ERROR = re.compile(r"^\s*(?:[\w.]+\.)?(\w+(?:Error|Exception))(?:: (.*))?$", re.MULTILINE)


def as_task[Item, Result](function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`function`, with the driver's storage settings and one BLAS thread: our own threads fill the cores."""
    return partial(_call, _storage_settings(), function)


def as_streaming_task[Item, Result](function: Callable[[Item], Iterable[Result]]) -> Callable[[Item], Iterator[Result]]:
    """Like `as_task`, for a function that yields as it works."""
    return partial(_stream, _storage_settings(), function)


def _storage_settings() -> dict[str, Any]:
    return {name: aws_variables() | each if name == "s3" else each for name, each in files.client_settings.items()}


def _call[Item, Result](client_settings: dict[str, Any], function: Callable[[Item], Result], item: Item) -> Result:
    with _in_task(client_settings):
        return function(item)


def _stream[Item, Result](
    client_settings: dict[str, Any], function: Callable[[Item], Iterable[Result]], item: Item
) -> Iterator:
    with _in_task(client_settings):
        yield from function(item)


_MANY_OBJECTS = 20_000
_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> Any:
    return _thread_pools().limit(limits=1)


@contextlib.contextmanager
def _in_task(client_settings: dict[str, Any]) -> Iterator[None]:
    files.client_settings.clear()
    files.client_settings.update(client_settings)
    # Before each task PySpark has every cached archive read again, which takes longer than a small task.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
    with one_blas_thread():
        yield
    pa.default_memory_pool().release_unused()  # or the worker's next task would carry it
    # PySpark collects garbage after each task, and would walk all of Numba's long-lived objects every time.
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()


@contextlib.contextmanager
def task_failures(conf: Mapping[str, str]) -> Iterator[None]:
    """Turns a failed Spark job into the one line that matters."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        if _follows_interrupt(error):  # Ctrl-C also ends the JVM, which PySpark then calls to tidy up
            raise KeyboardInterrupt from None
        text = str(error)
        found = [
            match for match in _PYTHON_ERROR.findall(text) if match[0] not in ("SparkException", "PythonException")
        ]
        for kind, message in found:
            if kind in ("SparkEmbedError", "StorageError", "AccessError", "DamageError"):
                raise (DamageError if kind == "DamageError" else SparkEmbedError)(message) from None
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


def _follows_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _follows_interrupt(error.__context__))
