"""Decides which steps are stale, and says why."""

from collections.abc import Mapping

from spark_embed.base.settings import flag
from spark_embed.steps.step import SOURCES, Step
from spark_embed.store.artifacts import Artifact, Recipe, VectorsArtifact
from spark_embed.store.store import Snapshot


def recipe_of(step: Step, made: Snapshot) -> Recipe:
    """All that a step would be made from now."""

    def identity(need: str) -> str:
        return made.corpus.sources if need == SOURCES and made.corpus else made.version.artifacts[need].identity

    return Recipe(step.settings, {**{need: identity(need) for need in step.needs}, **step.outside})


def is_fresh(published: Artifact, step: Step, recipe: Recipe) -> bool:
    return step.fits(published.recipe, recipe.inputs) and not step.is_anew


def is_finished(unpublished: Artifact, step: Step, recipe: Recipe) -> bool:
    """Whether an earlier run has done this step's work, without publishing it."""
    is_cold = isinstance(unpublished, VectorsArtifact) and unpublished.training and not unpublished.training.warm
    is_start = "init_from" in step.uses and not step.needs
    return step.fits(unpublished.recipe, recipe.inputs) and bool(is_cold or is_start or not step.is_anew)


def forecast(steps: Mapping[str, Step], previous: Snapshot) -> dict[str, str]:
    """The steps that may be stale, with reasons. Tokenizing can still show that a touched shard has not changed."""
    stale: dict[str, str] = {}
    for name, step in steps.items():
        earlier = previous.version.artifacts.get(name)
        if earlier is None:
            stale[name] = step.why or "new"
            continue
        needs = dict.fromkeys("corpus" if need == SOURCES else need for need in step.needs)
        changed = list(map(flag, step.changed_settings(earlier.recipe))) or [need for need in needs if need in stale]
        if reason := (f"{', '.join(changed)} changed" if changed else step.why or "--from-scratch" * step.is_anew):
            stale[name] = reason
    return stale
