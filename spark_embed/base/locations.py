"""What a path or a URL means, and which file system holds it."""

import os
import re
from importlib.util import find_spec

import fsspec
from fsspec.implementations.local import LocalFileSystem

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.redaction import restored, stand_in, without_secrets
lazy from spark_embed.base import hdfs
lazy from spark_embed.base.s3 import client, hadoop_options

_AZURE = ("abfs://", "abfss://", "az://")
_GCS = ("gs://", "gcs://")
_EXTRAS = {"s3": "s3", "s3a": "s3", "hdfs": "hdfs", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "abfss": "azure"}

# What stays in memory and is never stored: under "s3" its endpoint and keys, under "urls" those that hold secrets.
client_settings: dict[str, dict[str, str]] = {}


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `url`, and the path within it."""
    protocol, rest = fsspec.core.split_protocol(url)
    if protocol is None:
        return LocalFileSystem(), url
    try:
        if is_s3(url):
            if "s3" not in client_settings:
                client_settings["s3"] = hadoop_options.ambient_settings()
            return client.client(client_settings["s3"], rest.partition("/")[0]), rest.rstrip("/")
        if is_native_hdfs(url):
            return hdfs.locate(url)
        # A cached listing would hide another run's manifest.
        return fsspec.url_to_fs(restored(url, client_settings.get("urls", {})), use_listings_cache=False)
    except (ImportError, OSError, TypeError, ValueError) as error:
        is_lacking = isinstance(error, ImportError | OSError) and protocol in _EXTRAS
        remedy = f"install spark-embed[{_EXTRAS[protocol]}]" if is_lacking else "see docs/storage.md"
        raise SparkEmbedError(without_secrets(f"cannot open {protocol}:// locations: {error}; {remedy}")) from error


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same on every machine and holds no secret: an absolute path, or a URL."""
    given = os.fspath(location)
    found = re.match(r"([a-zA-Z][\w+-]+(?:::\w+)*):(//?)(.*)", given, re.DOTALL)
    if not found:
        if re.match(r"\w+::.*://", given):
            raise SparkEmbedError("a location chains several file systems; name the last one alone")
        return os.path.abspath(os.path.expanduser(given))
    protocol, rest = found[1].lower(), found[3]
    if found[2] == "/":  # Hadoop's way to name no host
        if protocol not in ("file", "hdfs"):
            remedy = "give its path under /dbfs" if protocol == "dbfs" else f"write {protocol}:// with two slashes"
            raise SparkEmbedError(f"{protocol}:/ names no known file system; {remedy}, or ./ before a local name")
        rest = f"/{rest}"
    authority, _, path = rest.partition("/")
    if protocol == "file":
        if authority not in ("", "localhost"):
            raise SparkEmbedError("a file:// location names a host; write file:/// before an absolute path")
        return os.path.abspath(f"/{path.lstrip('/')}")
    return _safe_url(f"{protocol}://{rest}", authority.partition("?")[0])


def _safe_url(url: str, authority: str) -> str:
    protocol = url.partition("://")[0]
    # A secret key may hold a slash, and no bucket's name holds a colon.
    if ":" in (authority if is_s3(url) else authority.rpartition("@")[0]):
        raise SparkEmbedError(f"a location in {protocol}:// holds a password or port; set those in the environment")
    is_http = protocol in ("http", "https")
    if without_secrets(url) == url and not (is_http and "?" in url):
        return url.rstrip("/") if not url.endswith(":///") else url
    if is_object_store(url) or "::" in protocol or ("?" in url and not is_http):
        raise SparkEmbedError(f"a location in {protocol}:// holds a key or a query; set credentials in the environment")
    client_settings.setdefault("urls", {})[stand_in(url)] = url
    return stand_in(url)


def is_local(url: str) -> bool:
    return "://" not in url


def is_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def is_native_hdfs(url: str) -> bool:
    """Otherwise fsspec reaches HDFS through libhdfs, whose rename replaces whatever is in its way."""
    return url.startswith("hdfs://") and find_spec("hdfs_native") is not None


def is_object_store(url: str) -> bool:
    """Whether an upload appears whole when it is closed, and a folder is only a prefix of names."""
    return is_s3(url) or url.startswith(_AZURE + _GCS)
