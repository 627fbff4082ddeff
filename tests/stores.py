"""Checks on a store after a fault."""

import contextlib

import numpy as np
import psutil

from spark_embed import Store, WordVectors
from spark_embed.store.store import load_version


def assert_whole(root):
    """Every table of the current version reads, and all describe the same corpus."""
    store = Store(root)
    tables = {table: store.read(table) for table in store.tables}
    words = tables["vocabulary"].select(["id", "word", "count"])
    for method in store.methods:
        assert tables[f"vectors/{method}"].select(words.column_names) == words
        assert np.isfinite(WordVectors.of(store, method).matrix).all()
    if "tfidf" in tables:
        assert np.sum(tables["tfidf"]["count"].to_numpy()) == np.sum(words["count"].to_numpy())
        assert len(tables["documents"]) == store.corpus.documents


def leftovers(root):
    store = Store(root)
    versions = [load_version(store.root, store.manifest, version.number) for version in store.manifest.versions]
    used = {path for version in versions for made in version.artifacts.values() for path in (made.folder, *made.holds)}
    found = {f"data/{path.name}" for path in (root / "data").iterdir()}
    return found - used - {version.file for version in store.manifest.versions}


def kill_tree(pid):
    """kill -9 of a process that the caller started, and of its descendants."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
