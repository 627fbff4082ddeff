"""Runs functions as tasks: map, exchange and reduce, on Spark or in this process."""
