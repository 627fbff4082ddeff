"""The store: immutable files under numbered manifests. Knows nothing of Spark."""
