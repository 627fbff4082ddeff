"""Times spark_embed beside its peers. See docs/benchmarks.md."""
