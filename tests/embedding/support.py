import numpy as np
import pyarrow as pa

from spark_embed.embedding.embedder import EmbedderSpec, embedder_of
from spark_embed.text.records import Records


def embedded(store, texts, method=None, weighting="mean", normalise=False):
    """The vectors that a task gives to strings, or to lists of tokens."""
    kind = pa.large_string() if isinstance(texts[0], str) else pa.large_list(pa.large_string())
    records = Records(pa.array(texts, kind), np.ones(len(texts), np.int64))
    return embedder_of(EmbedderSpec.of(store, method, weighting, normalise)).of_records(records, "test").to_pylist()
