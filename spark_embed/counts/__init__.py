"""The count tables, as Spark stages."""
