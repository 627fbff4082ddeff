"""Puts a store's vectors to work on Spark."""
