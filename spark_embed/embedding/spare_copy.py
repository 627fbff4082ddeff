"""Keeps a loaded pyspark.ml model alive while Spark deletes its folder to save a pipeline over it."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from spark_embed.base import files
from spark_embed.engine.operations import Engine
from spark_embed.engine.tasks import as_task

PIECE_BYTES = 4 << 20


class SpareCopy:
    """A store's files, kept by the executors in case its folder is deleted."""

    def __init__(self, root: str, engine: Engine) -> None:
        fs, folder = files.locate(root)
        paths = [path.removeprefix(f"{folder}/") for path in fs.find(folder)]
        numbers = engine.session.range(0, len(paths), 1, len(paths))
        read = partial(_pieces, as_task(files.read), root, paths)
        self._pieces = numbers.mapInArrow(read, "path string, content binary").localCheckpoint()

    def write(self, root: str, engine: Engine) -> None:
        engine.map_partitions(partial(_write_pieces, root), self._pieces)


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
