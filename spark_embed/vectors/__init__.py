"""Look-up, evaluation and exchange formats. Knows nothing of Spark."""
