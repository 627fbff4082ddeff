"""Copies one method's vectors into a store of their own, which outlives the version that they came from."""

import shutil
from functools import partial

import msgspec

from spark_embed import files
from spark_embed.cluster.tasks import Cluster
from spark_embed.errors import SparkEmbedError
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot
from spark_embed.store.writer import Writer, create_store


def copy_vectors(snapshot: Snapshot, method: str, root: str, cluster: Cluster) -> None:
    """Publishes at `root` the vectors, and the words and phrases that go with them. Nothing of the corpus is copied."""
    artifacts, paths = {}, []
    for name in filter(snapshot.tables.__contains__, (f"vectors/{method}", "vocabulary", "phrases")):
        artifacts[name] = msgspec.structs.replace(snapshot.artifact(name), holds=())
        fs, folder = files.locate(snapshot.path(name) if name == "phrases" else snapshot.folder(name))
        if not (found := fs.find(folder)):
            raise SparkEmbedError(
                f"the table {name} is gone from {snapshot.root}; it was pruned or removed, so fit again"
            )
        paths += [path.removeprefix(files.locate(snapshot.root)[1] + "/") for path in found]
    create_store(root)
    with Writer(root) as writer:
        cluster.map(partial(_copy, snapshot.root, root), paths)
        writer.publish(Version(settings=snapshot.settings, artifacts=artifacts))


def _copy(source: str, target: str, path: str) -> None:
    with files.reading(f"{source}/{path}") as original, files.writing(f"{target}/{path}") as copy:
        shutil.copyfileobj(original, copy)
