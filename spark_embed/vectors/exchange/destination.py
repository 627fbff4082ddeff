"""Checks the place that `--to` names, for exports and reports."""

import os

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.views import VIEWS_FILE
from spark_embed.store.writer import RESERVE, is_own_name

STORE_ONLY = (files.STORE_MARKER, VIEWS_FILE, RESERVE, "manifests")
STORE_AREAS = ("data", "segments", "runs", "heartbeats")  # a user's files may lie beside the store's here


def destination(to: str | os.PathLike[str], is_folder: bool = False) -> str:
    """The location to write. Refuses a store's own files, and what is there but of another kind."""
    url = files.absolute(to)
    fs, path = files.locate(url)
    if fs.exists(path) and not (fs.isdir(path) if is_folder else fs.isfile(path)):
        raise SparkEmbedError(f"{url} is in the way; give --to the name of a {'folder' if is_folder else 'file'}")
    for spelling in {url, os.path.realpath(url)} if files.is_local(url) else {url}:
        if root := _owning_store(spelling):
            raise SparkEmbedError(f"{url} is among the files of the store {root}; give --to a place outside it")
    return url


def _owning_store(url: str) -> str | None:
    names = url.split("/")
    for depth in range(1 if files.is_local(url) else 3, len(names)):
        root, (area, *below) = "/".join(names[:depth]), names[depth:]
        is_own = area in STORE_ONLY or (area in STORE_AREAS and (not below or is_own_name(below[0])))
        if is_own and files.exists(f"{root}/{files.STORE_MARKER}"):
            return root
    return None
