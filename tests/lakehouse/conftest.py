from tests.runs import count, run, store, topics  # noqa: F401
