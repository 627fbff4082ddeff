"""Another store's tables, copied so that they outlive the version that they came from."""

import shutil
from functools import partial

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job, Step
from spark_embed.store.artifacts import Artifact, VectorsArtifact
from spark_embed.store.inventory import inventory_of, own_files
from spark_embed.store.store import Snapshot


def settings_of_copy(source: Snapshot) -> Settings:
    """The views in the catalog stay the source's."""
    return msgspec.structs.replace(source.settings, catalog=None)


def copied_step(source: Snapshot, table: str) -> Step:
    artifact = source.artifact(table)
    make = partial(copy_artifact, source=source, artifact=artifact)
    return Step(make, artifact.recipe.settings, outside={"copy of": artifact.identity}, why=f"copying {source.root}")


def copy_artifact[Kind: Artifact](job: Job, source: Snapshot, artifact: Kind) -> Kind:
    """Its tables and look-up files. Neither a corpus nor the state of a training comes along."""
    folder = f"{source.root}/{artifact.folder}"
    found = inventory_of(folder)
    if not found or any(found.get(subfolder) != tally for subfolder, tally in artifact.inventory.items()):
        raise SparkEmbedError(f"files are gone from {folder}; it was pruned or removed, so train or fit again")
    paths = [path for path in own_files(folder) if not path.startswith(("segments/", "corpus.json"))]
    job.engine.map(partial(_copy, folder, job.folder), paths)
    without_training = {"training": None} if isinstance(artifact, VectorsArtifact) else {}
    return msgspec.structs.replace(artifact, folder="", holds=(), inventory={}, **without_training)


def _copy(source: str, target: str, path: str) -> None:
    with files.reading(f"{source}/{path}") as original, files.writing(f"{target}/{path}") as copy:
        shutil.copyfileobj(original, copy)
