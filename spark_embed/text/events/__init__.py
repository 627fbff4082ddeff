"""Reads event logs: rows with an item, a sequence and a time."""
