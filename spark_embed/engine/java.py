"""Finds Java, and the archive of Spark's classes that starts it sooner."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import xxhash

from spark_embed.base.cache import cache_folder
from spark_embed.base.errors import SparkEmbedError


def find_java() -> Path:
    """The program that Spark will run."""
    beside_python = Path(sys.prefix) / "java" / "lib" / "jvm"  # where scripts/setup puts it
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")) and beside_python.is_dir():
        os.environ["JAVA_HOME"] = str(beside_python)
    home = os.environ.get("JAVA_HOME")
    if java := shutil.which("java", path=f"{home}/bin" if home else None):
        return Path(java).resolve()
    if home:
        raise SparkEmbedError(f"Spark needs Java, and JAVA_HOME={home} has no bin/java; correct or unset JAVA_HOME")
    raise SparkEmbedError(
        "Spark needs Java 25, and none was found; install it with "
        "`conda install -c conda-forge openjdk=25`, or from https://adoptium.net"
    )


def class_archive() -> Path:
    """Where `spark-embed warm-up` saves the classes of this Spark, as this Java loads them."""
    programs = find_java(), Path(importlib.util.find_spec("pyspark").origin)  # type: ignore[union-attr, arg-type]
    name = xxhash.xxh3_64_hexdigest(repr([(str(path), path.stat().st_mtime) for path in programs]).encode())
    return Path(cache_folder(), f"classes-{name}.jsa")


def archive_options() -> list[str]:
    """Java ignores an archive that does not fit its class path, and would say so on our standard output."""
    archive = class_archive()
    return [f'"-XX:SharedArchiveFile={archive}"', "-Xlog:cds*=off"] if archive.exists() else []
