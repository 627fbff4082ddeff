"""What a run reports: to its caller, and as a JSON file in the store, since an exit code may not reach a scheduler."""

import contextlib
from datetime import UTC, datetime
from typing import Literal

import msgspec

from spark_embed.base import files
from spark_embed.store.manifest import save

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
    # Of a dry run:
    shards: dict[str, list[str]] = {}  # those added, changed and removed
    objection: str | None = None  # the gate's, where it can be foreseen

    def save(self) -> None:
        self.seconds = (datetime.now(UTC) - self.started).total_seconds()
        # A full disk must not hide the failure that it caused.
        with contextlib.suppress(OSError):
            if files.exists(f"{self.store}/{files.STORE_MARKER}"):
                save(f"{self.store}/runs/{self.run}.json", self)
