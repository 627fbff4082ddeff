"""Numba loops over arrays. They know nothing of Spark or of files."""
