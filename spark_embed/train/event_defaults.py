"""What negative sampling does on an event log, where the user has set nothing."""

from functools import cache
from typing import Any

from spark_embed.base.settings import Settings, overridden
from spark_embed.steps.attributes import Attributes
from spark_embed.steps.step import Job
from spark_embed.store.artifacts import SequencesArtifact
from spark_embed.train.trainer import Trainer

CHOSEN = ("window", "direction", "epochs", "rate", "negatives")
# A small log is read until it has given this many pairs of an event and a context.
SMALL_LOG_PAIRS, FEWEST_EPOCHS, MOST_EPOCHS = 100_000_000, 3, 20
RATE_OF_ONE_CONTEXT = 0.06


def event_defaults(log: SequencesArtifact, settings: Settings) -> dict[str, Any]:
    """The values of CHOSEN. An event with many contexts makes many steps, so it gets fewer epochs and a lower rate."""
    window, direction = settings.window or log.window, settings.direction or ("both", "forward")[log.is_ordered]
    contexts = max(1, min((window + 1) / (2 if direction == "forward" else 1), log.events / log.sequences - 1))
    epochs = int(min(SMALL_LOG_PAIRS / (log.events * contexts), MOST_EPOCHS))
    return {
        "window": window,
        "direction": direction,
        "epochs": settings.epochs or max(epochs, FEWEST_EPOCHS),
        "rate": settings.rate or round(RATE_OF_ONE_CONTEXT / contexts ** (1 / 3), 3),
        "negatives": settings.negatives or (11 if epochs >= FEWEST_EPOCHS else 5),
    }


@cache
def for_events(trainer: type[Trainer]) -> type[Trainer]:
    class ForEvents(trainer):  # type: ignore[valid-type, misc]
        def __init__(self, job: Job, model: str) -> None:
            super().__init__(job, model)
            log = job.made.version.artifacts["sequences"]
            assert isinstance(log, SequencesArtifact)
            if attributes := Attributes.of(job.made):
                job.stage.note(job.engine.once(attributes.coverage, self.vocabulary))
            chosen = event_defaults(log, job.settings)
            self.settings = overridden(job.settings, chosen)
            job.stage.note(", ".join(f"{name} {value}" for name, value in chosen.items()))

    return ForEvents
