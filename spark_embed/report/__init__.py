"""One HTML file that describes a version of a store, and works offline."""
