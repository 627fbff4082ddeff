"""The S3 client, set up as Spark's own would be."""
