"""The `spark-embed` command."""
