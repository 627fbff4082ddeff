"""Lists and reads shards, and cuts text into words. Knows nothing of Spark."""
