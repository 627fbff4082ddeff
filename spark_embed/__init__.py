"""Word vectors and count tables from a sharded corpus, on Apache Spark."""
