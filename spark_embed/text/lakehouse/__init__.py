"""Delta and Iceberg tables as input: each data file is a shard."""
