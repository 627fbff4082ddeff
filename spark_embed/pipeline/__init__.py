"""Decides what is stale, computes it and publishes a version."""
