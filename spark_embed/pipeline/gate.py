"""Keeps a run that looks like an accident from replacing a good version. `--force` passes all of it."""

import shlex
from collections.abc import Mapping

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Step
from spark_embed.store.artifacts import EVALUATION_SCORE, ChangesArtifact, CorpusArtifact
from spark_embed.store.manifest import Manifest
from spark_embed.store.store import Snapshot
lazy from spark_embed.steps.corpus import InputDiff
lazy from spark_embed.steps.vocabulary import tokenized_corpus

# Other settings make other vectors on purpose. Without evaluation files, only a collapse speaks against them.
DROP_WITH_NEW_SETTINGS = 0.5
FEWEST_ACCOMPANIED = 0.1  # of the tokens


class HeldBack(SparkEmbedError):
    """The gate stopped a run; the current version stays."""


def check_not_rolled_back(root: str, manifest: Manifest) -> None:
    if manifest.rolled_back:
        raise HeldBack(f"{root} was rolled back to version {manifest.current}; run with --force to move on from it")


def check_input(diff: InputDiff, root: str, manifest: Manifest, has_work: bool) -> None:
    """What can be refused before any work."""
    if has_work:
        check_not_rolled_back(root, manifest)
    for pattern in diff.idle_patterns:
        raise HeldBack(
            f"--exclude {shlex.quote(pattern)} matches no shard, so nothing would be left out; give one pattern per "
            "--exclude, as a file's name or its absolute path, or add --force to remember it for later shards"
        )


def check_removal(
    earlier: CorpusArtifact | None, latest: CorpusArtifact, settings: Settings, knew_shards: bool
) -> None:
    """If the earlier list of shards was damaged, only the totals can be compared."""
    if earlier and earlier != latest:
        removed = latest.removed if knew_shards else earlier.tokens - latest.tokens
        if objection := _to_removal(removed, earlier.tokens, settings):
            raise HeldBack(objection)


def check_contexts(step: Step, made: Snapshot) -> None:
    """Words that stand alone teach nothing, and their vectors would stay as random as they began."""
    if "window" not in step.uses or ("context" in step.uses and step.settings.context != "window"):
        return
    corpus = tokenized_corpus(made)
    accompanied = corpus.tokens - sum(segment.lone_tokens for segment in corpus.segments)
    if accompanied < FEWEST_ACCOMPANIED * corpus.tokens:
        raise HeldBack(
            f"only {accompanied:,} of {corpus.tokens:,} tokens share a line with another, so there is hardly a context "
            "to learn from; give running text, or group the rows of a log with --item-column and --sequence-column"
        )


def foreseen_objection(diff: InputDiff, settings: Settings) -> str | None:
    """What the list of shards alone shows. With any shard added, only reading it tells whether it is a moved one."""
    shards, held = diff.changed_shards(), diff.held
    gone = set() if "added" in shards else set(shards.get("removed", ()))
    return _to_removal(sum(shard.tokens for shard in held.shards if shard.location in gone), held.tokens, settings)


def _to_removal(removed: int, tokens: int, settings: Settings) -> str | None:
    if removed <= settings.max_removed * tokens:
        return None
    return (
        f"this run would remove {removed:,} of the store's {tokens:,} tokens; "
        "check the input, add --append to keep the earlier shards, or add --force if this is meant"
    )


def check_quality(previous: Snapshot, made: Snapshot, steps: Mapping[str, Step]) -> None:
    for model, measure, before, after, noise in made.result("changes", ChangesArtifact).scores:
        allowed = made.settings.max_quality_drop
        if measure != EVALUATION_SCORE and steps[f"vectors/{model}"].changed_settings(previous.vectors(model).recipe):
            allowed = max(allowed, DROP_WITH_NEW_SETTINGS)
        if before - after > max(allowed * abs(before), noise):
            raise HeldBack(
                f"the new version is held back: the {measure} of {model} fell from {before:.3f} to {after:.3f}, "
                f"by over {allowed:.0%}; to publish it without training again, run the same command with --force"
            )
