"""The copy of a model in half precision that several workers read. Their changes go to the full one."""

import numpy as np

from spark_embed.base import files
from spark_embed.kernels.deltas import halved
from spark_embed.store.matrix import Matrix, write_block


def write_round_block(folder: str, number: int, rows: np.ndarray, with_halves: bool) -> str:
    rows = np.ascontiguousarray(rows)
    url = write_block(folder, number, rows)
    if with_halves:
        files.write(f"{url}.bf16", halved(rows.reshape(-1)).data)
    return url


def read_halves(model: Matrix) -> list[np.ndarray]:
    contents = files.fetch_each(files.read, (f"{url}.bf16" for url in model.blocks), model.blocks[0])
    return [np.frombuffer(content, np.uint16).reshape(-1, model.width) for content in contents]
