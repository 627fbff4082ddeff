"""Keeps a run that looks like an accident from replacing a good version. `--force` passes all of it."""

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.pipeline.comparison import CONTEXT_SCORE, Scores
from spark_embed.pipeline.inputs import changed_shards, removed_tokens
from spark_embed.steps.corpus import TOKEN_SETTINGS, Changes
from spark_embed.steps.step import values_of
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


def check_removal(previous: Snapshot, made: Snapshot) -> None:
    earlier, latest = previous.version.artifacts.get("corpus"), made.version.artifacts["corpus"]
    if earlier is None or earlier == latest:
        return
    before, after = load_corpus(made.root, earlier), load_corpus(made.root, latest)
    counts_compare = values_of(previous.settings, TOKEN_SETTINGS) == values_of(made.settings, TOKEN_SETTINGS)
    if objection := _to_removal(removed_tokens(before, after, counts_compare), before.tokens, made.settings):
        raise HeldBack(objection)


def foreseen_objection(changes: Changes, settings: Settings) -> str | None:
    """What the list of shards alone shows. With any shard added, only reading it tells whether it is a moved one."""
    shards, held = changed_shards(changes), changes.held
    gone = set() if "added" in shards else set(shards.get("removed", ()))
    return _to_removal(sum(shard.tokens for shard in held.shards if shard.source in gone), held.tokens, settings)


def _to_removal(removed: int, tokens: int, settings: Settings) -> str | None:
    if removed <= settings.max_removed * tokens:
        return None
    return (
        f"this run would remove {removed:,} of the store's {tokens:,} tokens; "
        "check the input, add --append to keep the earlier shards, or add --force if this is meant"
    )


def check_quality(previous: Snapshot, made: Snapshot) -> None:
    for method, measure, before, after, noise in map(Scores._make, made.artifact("changes").facts.get("scores", ())):
        allowed = made.settings.max_quality_drop
        old, new = (snapshot.artifact(f"vectors/{method}").basis["settings"] for snapshot in (previous, made))
        if measure == CONTEXT_SCORE and old != new:
            allowed = max(allowed, DROP_WITH_NEW_SETTINGS)
        if before - after > max(allowed * abs(before), noise):
            raise HeldBack(
                f"the new version is held back: the {measure} of {method} fell from {before:.3f} to {after:.3f}, "
                f"by over {allowed:.0%}; to publish it without training again, run the same command with --force"
            )
