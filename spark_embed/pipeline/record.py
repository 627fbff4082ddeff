"""What a run reports: to its caller, and as a JSON file in the store, since an exit code may not reach a scheduler."""

import contextlib
from datetime import UTC, datetime
from typing import Literal

import msgspec

from spark_embed.base import files
from spark_embed.base.redaction import without_secrets
from spark_embed.store.artifacts import ChangesArtifact, Comparison
from spark_embed.store.manifest import save
from spark_embed.store.store import Snapshot

Outcome = Literal["running", "published", "unchanged", "planned", "held back", "failed"]


class RunRecord(msgspec.Struct, kw_only=True):
    run: str
    store: str
    outcome: Outcome = "running"
    started: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0.0
    spark_start_seconds: float = 0.0
    version: int | None = None  # the current one, afterwards
    error: str | None = None
    plan: dict[str, str] = {}  # the reason for each step that was stale
    step_seconds: dict[str, float] = {}
    shards: dict[str, list[str]] = {}  # those added, changed and removed
    objection: str | None = None  # of a dry run: the gate's, where it can be foreseen
    # Of the current version, afterwards:
    tokens: int | None = None
    losses: dict[str, float] = {}
    scores: tuple[Comparison, ...] = ()  # those that the gate judged
    tables: dict[str, str] = {}  # their locations

    def describe(self, current: Snapshot, number: int | None) -> None:
        self.version, self.tokens = number, current.corpus.tokens if current.corpus else None
        self.losses = {name: model.training.loss for name, model in current.models.items() if model.training}
        self.tables = {table: current.path(table) for table in current.tables}
        if self.outcome == "published":
            self.scores = current.result("changes", ChangesArtifact).scores

    def fail(self, error: BaseException, outcome: Outcome) -> None:
        self.outcome, self.error = outcome, without_secrets(str(error) or type(error).__name__)

    def save(self) -> None:
        self.seconds = (datetime.now(UTC) - self.started).total_seconds()
        # A full disk must not hide the failure that it caused.
        with contextlib.suppress(OSError):
            if files.exists(f"{self.store}/{files.STORE_MARKER}"):
                save(f"{self.store}/runs/{self.run}.json", self)
