"""Word vectors and count tables from a sharded corpus, on Apache Spark."""

# Lazily, so that a query does not pay for Spark and Numba.
lazy import spark_embed.ml as ml  # noqa: F401
lazy from spark_embed.api import count, run, train_store
lazy from spark_embed.base.errors import SparkEmbedError
lazy from spark_embed.embedding.folders import embed_files
lazy from spark_embed.embedding.frames import embed, embed_words, read_table
lazy from spark_embed.pipeline.retrofit import retrofit
lazy from spark_embed.pipeline.tuning import tune
lazy from spark_embed.pipeline.versions import prune, rollback
lazy from spark_embed.report.page import write_report
lazy from spark_embed.store.store import Store
lazy from spark_embed.text.custom import custom_tokenizer
lazy from spark_embed.vectors.documents import Documents
lazy from spark_embed.vectors.evaluation import evaluate, quality
lazy from spark_embed.vectors.exchange.exporting import export_vectors
lazy from spark_embed.vectors.exchange.importing import import_vectors
lazy from spark_embed.vectors.fold_in import fold_in_document, fold_in_word
lazy from spark_embed.vectors.next_item import evaluate_next
lazy from spark_embed.vectors.ratios import ratios
lazy from spark_embed.vectors.recommender import Recommender
lazy from spark_embed.vectors.sparse import representation
lazy from spark_embed.vectors.word_vectors import WordVectors
lazy from spark_embed.wordnet.as_tables import write_wordnet_tables
lazy from spark_embed.wordnet.database import WordNet
lazy from spark_embed.wordnet.recall import synonym_recall

__version__ = "0.2.0"
__all__ = [
    "Documents",
    "Recommender",
    "SparkEmbedError",
    "Store",
    "WordNet",
    "WordVectors",
    "count",
    "custom_tokenizer",
    "embed",
    "embed_files",
    "embed_words",
    "evaluate",
    "evaluate_next",
    "export_vectors",
    "fold_in_document",
    "fold_in_word",
    "import_vectors",
    "prune",
    "quality",
    "ratios",
    "read_table",
    "representation",
    "retrofit",
    "rollback",
    "run",
    "synonym_recall",
    "train_store",
    "tune",
    "write_report",
    "write_wordnet_tables",
]
