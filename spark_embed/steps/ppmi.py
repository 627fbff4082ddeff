"""The table `ppmi`: positive pointwise mutual information, from the co-occurrences."""

from functools import partial

from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.artifacts import CellsArtifact
from spark_embed.store.cells import read_cells
from spark_embed.store.tables import write_part
from spark_embed.vectors.weighting import Weighting


def ppmi_step(settings: Settings) -> Step:
    return Step(_make, settings, ["cooccurrence"], ("ppmi_smoothing", "ppmi_shift"))


def _make(job: Job) -> CellsArtifact:
    write = partial(_write, f"{job.folder}/ppmi", Weighting.of(job.made, "cooccurrence", job.settings, "ppmi"))
    return CellsArtifact(tables=("ppmi",), cells=sum(job.engine.map(write, enumerate(job.made.parts("cooccurrence")))))


def _write(folder: str, ppmi: Weighting, numbered: tuple[int, str]) -> int:
    cells = ppmi(read_cells(numbered[1]))
    write_part(folder, numbered[0], schemas.PPMI, *cells)
    return len(cells.rows)
