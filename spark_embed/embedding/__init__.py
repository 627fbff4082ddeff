"""Gives documents and words their vectors, on Spark."""
