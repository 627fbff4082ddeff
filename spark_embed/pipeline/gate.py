"""Keeps a run that looks like an accident from replacing a good version. `--force` passes all of it."""

import shlex
from collections.abc import Mapping

from spark_embed.base.errors import DamageError, SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.pipeline.inputs import changed_shards, removed_tokens
from spark_embed.steps.changes import CONTEXT_SCORE
from spark_embed.steps.corpus import TOKEN_SETTINGS, InputDiff
from spark_embed.steps.step import Step, values_of
from spark_embed.store.artifacts import ChangesArtifact
from spark_embed.store.held import load_corpus
from spark_embed.store.manifest import Manifest
from spark_embed.store.store import Snapshot

# Other settings make other vectors on purpose. Without evaluation files, only a collapse speaks against them.
DROP_WITH_NEW_SETTINGS = 0.5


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


def check_removal(previous: Snapshot, made: Snapshot) -> None:
    earlier, latest = previous.corpus, made.corpus
    if earlier is None or earlier == latest:
        return
    after = load_corpus(made.root, latest)
    counts_compare = values_of(previous.settings, TOKEN_SETTINGS) == values_of(made.settings, TOKEN_SETTINGS)
    try:
        removed = removed_tokens(load_corpus(made.root, earlier), after, counts_compare)
    except DamageError:  # this run is its repair
        removed = earlier.tokens - after.tokens
    if objection := _to_removal(removed, earlier.tokens, made.settings):
        raise HeldBack(objection)


def foreseen_objection(diff: InputDiff, settings: Settings) -> str | None:
    """What the list of shards alone shows. With any shard added, only reading it tells whether it is a moved one."""
    shards, held = changed_shards(diff), diff.held
    gone = set() if "added" in shards else set(shards.get("removed", ()))
    return _to_removal(sum(shard.tokens for shard in held.shards if shard.source in gone), held.tokens, settings)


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
        if measure == CONTEXT_SCORE and steps[f"vectors/{model}"].changed_settings(previous.vectors(model).recipe):
            allowed = max(allowed, DROP_WITH_NEW_SETTINGS)
        if before - after > max(allowed * abs(before), noise):
            raise HeldBack(
                f"the new version is held back: the {measure} of {model} fell from {before:.3f} to {after:.3f}, "
                f"by over {allowed:.0%}; to publish it without training again, run the same command with --force"
            )
