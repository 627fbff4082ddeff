"""Word vectors and count tables from a sharded corpus, on Apache Spark."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Names are imported on first use, so that a query does not pay for Spark and Numba.
_HOMES = {
    "run": "api",
    "count": "api",
    "train_store": "api",
    "tune": "pipeline.tuning",
    "rollback": "pipeline.versions",
    "prune": "pipeline.versions",
    "Store": "store.store",
    "SparkEmbedError": "base.errors",
    "custom_tokenizer": "text.custom",
    "WordVectors": "vectors.word_vectors",
    "representation": "vectors.sparse",
    "Recommender": "vectors.recommender",
    "evaluate_next": "vectors.next_item",
    "Documents": "vectors.documents",
    "ratios": "vectors.ratios",
    "evaluate": "vectors.evaluation",
    "quality": "vectors.evaluation",
    "embed": "embedding.frames",
    "embed_words": "embedding.frames",
    "read_table": "embedding.frames",
    "embed_files": "embedding.folders",
    "fold_in_word": "vectors.fold_in",
    "fold_in_document": "vectors.fold_in",
    "export_vectors": "vectors.exchange.exporting",
    "import_vectors": "vectors.exchange.importing",
    "WordNet": "wordnet.database",
    "write_wordnet_tables": "wordnet.as_tables",
    "synonym_recall": "wordnet.recall",
    "retrofit": "pipeline.retrofit",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "ml":
        return importlib.import_module(f"{__name__}.ml")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
