"""What each kind of step leaves in the store, and what it reports about it."""

from typing import NamedTuple

import msgspec

from spark_embed.base.settings import Settings
from spark_embed.store.matrix import Matrix


class Recipe(msgspec.Struct, frozen=True):
    """What an artifact was made from. The step knows which of the settings matter to it."""

    settings: Settings = Settings()
    inputs: dict[str, str] = {}  # the identity of each earlier step's result, and of what came from outside


class Tally(NamedTuple):
    files: int
    size: int


class Artifact(msgspec.Struct, frozen=True, kw_only=True, tag=True, tag_field="kind"):
    tables: tuple[str, ...] = ()  # each lies at `folder`/NAME
    holds: tuple[str, ...] = ()  # other folders that it needs, such as a model's last round
    # The pipeline fills these in, where a step leaves them empty.
    folder: str = ""  # relative to the store
    identity: str = ""  # later steps are stale when this changes
    recipe: Recipe = Recipe()
    inventory: dict[str, Tally] = {}  # by subfolder; unknown for format 1

    def files_in(self, subfolder: str) -> int | None:
        return self.inventory[subfolder].files if subfolder in self.inventory else None


class CorpusArtifact(Artifact, frozen=True, kw_only=True):
    """Its identity stands for the text alone."""

    shards: int
    documents: int
    tokens: int
    skipped: int
    sources: str  # stands for the text and the names of its files
    removed: int = 0  # tokens of the corpus before it that are gone
    tokenizer: str | None = None  # a fingerprint of a user's tokenizer; unknown for format 1
    columns: tuple[str, ...] = ()  # those that the text was taken from


class SequencesArtifact(Artifact, frozen=True, kw_only=True):
    sequences: int
    events: int
    without_item: int  # events that were left out
    without_sequence: int
    window: int  # as the events suggest it
    is_ordered: bool  # whether what follows an item differs from what precedes it


class VocabularyArtifact(Artifact, frozen=True, kw_only=True):
    words: int
    tokens: int  # of those words
    documents: int


class CellsArtifact(Artifact, frozen=True, kw_only=True):
    """A sparse matrix."""

    cells: int


class Ngrams(msgspec.Struct, frozen=True):
    shortest: int
    longest: int
    buckets: int


class Training(msgspec.Struct, frozen=True, kw_only=True):
    workers: int
    rounds: int
    loss: float
    warm: bool  # whether it began from earlier vectors
    matrix: Matrix  # all that a refresh goes on from
    backlog: float = 0.0  # the fraction of the text that has changed since all of it was last trained on
    refreshed: float = 0.0  # the sum of the fractions that have changed since it was last trained anew
    pretrained_words: int = 0  # those that began at the vectors of --init-from
    carried_words: int = 0  # those of --init-from that the corpus lacks; they follow its own in the table


class VectorsArtifact(Artifact, frozen=True, kw_only=True):
    model: str  # the name in its tables' names
    dim: int
    words: int
    ngrams: Ngrams | None = None
    singular_values: tuple[float, ...] = ()
    training: Training | None = None  # None if it was imported, retrofitted or copied
    is_foreign: bool = False  # its words never went through the store's tokenizer
    is_retrofitted: bool = False


class ContextsArtifact(Artifact, frozen=True, kw_only=True):
    dim: int
    ends: tuple[int, ...]  # the id after each part's last
    candidates: int  # the first words, which were trained; any others have only a query


class CheckpointArtifact(Artifact, frozen=True, kw_only=True):
    warm: bool
    state: msgspec.Raw  # a Checkpoint, whose type depends on the method


CONTEXT_SCORE, EVALUATION_SCORE = "context score", "score on the evaluation files"


class Comparison(NamedTuple):
    model: str
    measure: str
    before: float
    after: float
    noise: float  # a fall of this size may be chance


class ChangesArtifact(Artifact, frozen=True, kw_only=True):
    scores: tuple[Comparison, ...] = ()


AnyArtifact = (
    Artifact
    | CorpusArtifact
    | SequencesArtifact
    | VocabularyArtifact
    | CellsArtifact
    | VectorsArtifact
    | ContextsArtifact
    | CheckpointArtifact
    | ChangesArtifact
)
