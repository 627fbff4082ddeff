"""Starts Spark and runs functions as its tasks."""
