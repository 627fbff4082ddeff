"""The table vectors/MODEL, with a raw copy of its numbers that a query can map instead of decoding Parquet."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.store import schemas
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.tables import write_part

# Values per part: a part fits a small task, and Arrow's 32-bit list offsets.
PART_VALUES = 1 << 24
NGRAMS_PER_GROUP = 2048  # a query for an unknown word reads a few small row groups


class VectorPart(NamedTuple):
    """Consecutive rows of a vector table."""

    words: pa.Array
    counts: np.ndarray
    vectors: np.ndarray
    norms: np.ndarray


def write_vector_part(
    folder: str, model: str, number: int, first_id: int, words: pa.Array, counts: np.ndarray, vectors: np.ndarray
) -> None:
    """Writes one part into an artifact's folder. Parts are numbered in the order of their ids."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    if not np.isfinite(norms).all():
        word = words[int(np.argmin(np.isfinite(norms)))].as_py()
        raise SparkEmbedError(f"the {model} vector of {word!r} is not finite; nothing was published")
    ids = np.arange(first_id, first_id + len(words), dtype=np.int32)
    write_part(f"{folder}/vectors/{model}", number, schemas.VECTORS, ids, words, counts, vectors)
    write_parts(f"{folder}/lookup/{number:05d}.arrow", [VectorPart(words, counts, vectors, norms)._asdict()])


def read_vector_parts(folder: str, dim: int, words: int) -> list[VectorPart]:
    parts: list[VectorPart] = []
    while words > 0:
        part = VectorPart(**read_part(f"{folder}/lookup/{len(parts):05d}.arrow"))
        parts.append(part._replace(vectors=part.vectors.reshape(-1, dim)))
        words -= len(part.words)
    return parts
