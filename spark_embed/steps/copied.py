"""Copies one method's vectors into a store of their own, which outlives the version that they came from."""

import itertools
import shutil
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.spark import Cluster, as_task
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot
from spark_embed.store.writer import Writer, create_store

PIECE_BYTES = 4 << 20


def copy_vectors(snapshot: Snapshot, method: str, root: str, cluster: Cluster) -> None:
    """Publishes at `root` the vectors, and the words and phrases that go with them. Nothing of the corpus is copied."""
    artifacts, paths = {}, []
    for name in filter(snapshot.tables.__contains__, (f"vectors/{method}", "vocabulary", "phrases")):
        artifacts[name] = msgspec.structs.replace(snapshot.artifact(name), holds=())
        fs, folder = files.locate(snapshot.path(name) if name == "phrases" else snapshot.folder(name))
        if not (found := fs.find(folder)):
            raise SparkEmbedError(
                f"the table {name} is gone from {snapshot.root}; it was pruned or removed, so fit again"
            )
        paths += [path.removeprefix(files.locate(snapshot.root)[1] + "/") for path in found]
    create_store(root)
    with Writer(root) as writer:
        cluster.map(partial(_copy, snapshot.root, root), paths)
        writer.publish(Version(settings=snapshot.settings, artifacts=artifacts))


def _copy(source: str, target: str, path: str) -> None:
    with files.reading(f"{source}/{path}") as original, files.writing(f"{target}/{path}") as copy:
        shutil.copyfileobj(original, copy)


class SpareCopy:
    """A store's files, kept by the executors in case its folder is deleted."""

    def __init__(self, root: str, cluster: Cluster) -> None:
        fs, folder = files.locate(root)
        paths = [path.removeprefix(f"{folder}/") for path in fs.find(folder)]
        numbers = cluster.session.range(0, len(paths), 1, len(paths))
        read = partial(_pieces, as_task(files.read), root, paths)
        self._pieces = numbers.mapInArrow(read, "path string, content binary").localCheckpoint()

    def write(self, root: str, cluster: Cluster) -> None:
        cluster.map_partitions(partial(_write_pieces, root), self._pieces)


def _pieces(read: Any, root: str, paths: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for path in (paths[number] for batch in batches for number in batch["id"].to_pylist()):
        content = read(f"{root}/{path}")
        for start in range(0, len(content) or 1, PIECE_BYTES):
            yield pa.record_batch({"path": [path], "content": [bytes(content[start : start + PIECE_BYTES])]})


def _write_pieces(root: str, batches: Iterator[pa.RecordBatch]) -> None:
    rows = (row for batch in batches for row in batch.to_pylist())
    for path, pieces in itertools.groupby(rows, lambda row: row["path"]):
        with files.writing(f"{root}/{path}") as file:
            for piece in pieces:
                file.write(piece["content"])
