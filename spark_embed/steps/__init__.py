"""A module for each thing that a run makes."""
