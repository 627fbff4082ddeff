"""Finds the files of a version that are gone, cut short or, on request, changed within."""

from collections import defaultdict
from collections.abc import Iterator

from spark_embed.base import files
from spark_embed.base.errors import DamageError
from spark_embed.store.arrays import read_parts
from spark_embed.store.artifacts import Artifact, Tally, VectorsArtifact
from spark_embed.store.held import load_corpus, read_corpus
from spark_embed.store.matrix import read_checked
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import open_part, parts

# A file with another ending, such as a checksum that Hadoop left, is not ours.
_ENDINGS = (".parquet", ".arrow", ".tokens", ".counts", ".f32", "corpus.json")


def own_files(folder: str) -> dict[str, int]:
    """The sizes of the files that a step wrote, by their paths within its folder."""
    found = files.sizes(folder).items()
    return {path: size for path, size in found if path.endswith(_ENDINGS) and path.rpartition("/")[2][0] != "."}


def inventory_of(folder: str) -> dict[str, Tally]:
    sizes = defaultdict(list)
    for path, size in own_files(folder).items():
        sizes[path.rpartition("/")[0]].append(size)
    return {subfolder: Tally(len(found), sum(found)) for subfolder, found in sizes.items()}


def is_whole(root: str, artifact: Artifact) -> bool:
    """Whether all its files are there, at their sizes. This takes listings alone."""
    found = inventory_of(f"{root}/{artifact.folder}")
    if any(found.get(subfolder) != tally for subfolder, tally in artifact.inventory.items()):
        return False
    try:
        for table in set(artifact.tables) - set(artifact.inventory):  # in format 1, only their numbers can tell
            parts(f"{root}/{artifact.folder}/{table}")
    except DamageError:
        return False
    if not (isinstance(artifact, VectorsArtifact) and artifact.training):
        return True
    matrix = artifact.training.matrix
    held = {
        f"{folder}/{path}": size for folder in artifact.holds for path, size in own_files(f"{root}/{folder}").items()
    }
    return sum(held.get(block, 0) for block in matrix.blocks) == 4 * matrix.rows * matrix.width


def broken_segments(snapshot: Snapshot) -> Iterator[str]:
    """The URLs of those that are gone, or have another size."""
    sizes = {f"segments/{path}": size for path, size in own_files(f"{snapshot.root}/segments").items()}
    for held in load_corpus(snapshot.root, snapshot.corpus).segments:
        found = sizes.get(f"{held.name}.tokens", 0), sizes.get(f"{held.name}.counts", 0)
        if not all(found) or held.size not in (None, sum(found)):
            yield f"{snapshot.root}/{held.name}.tokens"


def all_files(snapshot: Snapshot) -> list[str]:
    folders = {folder for each in snapshot.version.artifacts.values() for folder in (each.folder, *each.holds)}
    found = [f"{folder}/{path}" for folder in sorted(folders) for path in own_files(f"{snapshot.root}/{folder}")]
    segments = load_corpus(snapshot.root, snapshot.corpus).segments
    found += [held.name + ending for held in segments for ending in (".tokens", ".counts")]
    return [f"{snapshot.root}/{path}" for path in found]


def is_sound(url: str) -> bool:
    """Reads a whole file, and so checks its checksums."""
    try:
        if url.endswith(".parquet"):
            part = open_part(url)
            for group in range(part.num_row_groups):
                part.read_row_group(group, use_threads=False)
        elif url.endswith(".f32"):
            read_checked(url)
        elif url.endswith(".json"):
            read_corpus(url)
        else:
            for _ in read_parts(url):
                pass
    except DamageError:
        return False
    return True
