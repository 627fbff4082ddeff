"""Reads Spark's and Hadoop's configuration files, for commands that have started no JVM."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree
lazy from importlib.util import find_spec

from spark_embed.base.errors import SparkEmbedError

_PROPERTY = re.compile(r"^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", re.MULTILINE)


def spark_defaults() -> dict[str, str]:
    """What spark-defaults.conf sets."""
    file = _spark_folder() / "spark-defaults.conf"
    text = re.sub(r"\\\n[ \t]*", "", file.read_text("utf-8-sig", "replace")) if file.is_file() else ""
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in _PROPERTY.findall(text)}


def core_site() -> dict[str, str]:
    """What the first core-site.xml on Spark's class path sets."""
    folders = [str(_spark_folder()), os.environ.get("HADOOP_CONF_DIR"), os.environ.get("YARN_CONF_DIR")]
    for file in (Path(folder, "core-site.xml") for folder in folders if folder):
        if file.is_file():
            try:
                found = ElementTree.parse(file).iter("property")
            except ElementTree.ParseError as error:
                raise SparkEmbedError(f"{file} is not XML ({error}); mend it") from error
            return {each.findtext("name", "").strip(): each.findtext("value", "").strip() for each in found}
    return {}


def _spark_folder() -> Path:
    if folder := os.environ.get("SPARK_CONF_DIR"):
        return Path(folder)
    if home := os.environ.get("SPARK_HOME"):
        return Path(home, "conf")
    package = find_spec("pyspark")
    return Path((package and package.origin) or "/").parent / "conf"
