"""Looks for better settings of one model, a step at a time from the best so far, with trials side by side."""

import json
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from spark_embed.base import files
from spark_embed.base.durations import seconds_in
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings, overridden
from spark_embed.engine.spark import engine_for
from spark_embed.pipeline.plan import Menu, all_models
from spark_embed.pipeline.trial import Trial, Trials
from spark_embed.steps.corpus import TOKEN_SETTINGS
from spark_embed.steps.step import Step, values_of
from spark_embed.steps.vocabulary import tokenized_corpus
from spark_embed.store.held import HeldSegment
from spark_embed.store.store import Snapshot, Store
from spark_embed.train.event_defaults import event_defaults
from spark_embed.vectors.evaluation_sets import Locations, read_sets
from spark_embed.vectors.next_item import event_log

# The values that are tried, for those options that a method uses. Earlier options usually matter more.
LADDERS: dict[str, Sequence[Any]] = {
    "window": (1, 2, 3, 5, 10, 20, 40),
    "epochs": (1, 2, 3, 5, 10, 20, 40, 80),
    "rate": (0.003, 0.006, 0.0125, 0.025, 0.05, 0.1, 0.2),
    "negatives": (2, 5, 11, 23),
    "noise_exponent": (0.0, 0.25, 0.5, 0.75, 1.0),
    "sample": (1e-5, 1e-4, 1e-3, 1e-2, 1.0),  # 1 keeps all, as 0 does
    "direction": ("both", "forward"),
    "x_max": (3.0, 10.0, 30.0, 100.0),
    "svd_exponent": (0.0, 0.25, 0.5, 1.0),
    "ppmi_smoothing": (0.5, 0.75, 1.0),
}
# A trial on this many tokens for each second of the budget leaves time for several rounds.
TOKENS_PER_SECOND, FEWEST_TOKENS, MOST_TOKENS = 20_000, 200_000, 20_000_000
SLOWEST_STEP = 2.0  # one step on a ladder makes a trial about this much slower, at most
FIRST_LINE = "# Written by spark-embed tune"
_NOT_FOR_TRIALS = {*TOKEN_SETTINGS, "phrases", "phrase_threshold", "phrase_style", "terms", "session_gap", "init_from"}


def tune(
    store: str | os.PathLike[str],
    to: str | os.PathLike[str],
    *,
    method: str | None = None,
    budget: str = "10m",
    eval_files: Locations = (),
    spark: Any = None,
    master: str | None = None,
    verbose: bool = False,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> list[Trial]:
    """Writes the best settings to the config file `to`, and changes nothing in the store. Returns all trials.

    The first trial has the store's own settings. It runs whatever the budget.
    """
    seconds, url = seconds_in(budget, "--budget"), files.absolute(to)
    deadline, engine = time.monotonic() + seconds, engine_for(spark, (), master, verbose)
    try:
        engine.apply_storage_settings([files.absolute(store), url])
        if files.exists(url) and not bytes(files.read(url)).startswith(FIRST_LINE.encode()):
            raise SparkEmbedError(f"{url} exists, and tune did not write it; give --to another file")
        snapshot = Store(store)
        name, step = _model(snapshot, method)
        trials = _trials(snapshot, name, step, eval_files, seconds)
        # What suits a sample's number of epochs says nothing about the whole corpus.
        is_whole = trials.size >= tokenized_corpus(snapshot).tokens
        names = [each for each in LADDERS if each in step.uses and (is_whole or each != "epochs")]
        done: list[Trial] = []
        batch: list[dict[str, Any]] = [{}, *_untried(snapshot, step, names, Trial({}, None, 0), done)][: engine.width]
        while batch:
            began = time.monotonic()
            for trial in engine.map(trials.run, batch):
                done.append(trial)
                on_trial(trial)
            best = best_of(done)
            files.write(url, _config(name, trials.method, best, done[0]).encode())
            overhead = max(0, time.monotonic() - began - max(trial.seconds for trial in done[-len(batch) :]))
            has_time = time.monotonic() + SLOWEST_STEP * best.seconds + overhead * (len(done) > len(batch)) < deadline
            batch = list(_untried(snapshot, step, names, best, done))[: engine.width * has_time]
        return done
    finally:
        engine.close()


def best_of(trials: Sequence[Trial]) -> Trial:
    return max((trial for trial in trials if trial.score is not None), key=lambda trial: trial.score or 0)


def _model(snapshot: Snapshot, method: str | None) -> tuple[str, Step]:
    models = all_models(snapshot.version.models)
    name = method or next((each for each in snapshot.methods if each in models), "sgns")
    if name not in models:
        raise SparkEmbedError(f"--method cannot be {name!r}: expected one of {', '.join(models)}")
    if not snapshot.corpus:
        raise SparkEmbedError(f"{snapshot.root} holds no corpus to train from; use `spark-embed run` with an input")
    return name, Menu.of(snapshot.settings, snapshot.version.models).with_needs([f"vectors/{name}"])[f"vectors/{name}"]


def _trials(snapshot: Snapshot, name: str, step: Step, eval_files: Locations, seconds: float) -> Trials:
    settings = snapshot.settings
    if settings.item_column and eval_files:
        raise SparkEmbedError("events are scored on their latest sequences; leave out --eval-files")
    sets = [] if settings.item_column else read_sets(eval_files or settings.eval_files, settings.rating_column)
    if not (sets or settings.item_column):
        raise SparkEmbedError("tune needs something to score text by; name word pairs or analogies with --eval-files")
    size, segments = int(min(max(TOKENS_PER_SECOND * seconds, FEWEST_TOKENS), MOST_TOKENS)), list[HeldSegment]()
    held = list(tokenized_corpus(snapshot).segments)
    random.Random(0).shuffle(held)
    while held and sum(each.tokens for each in segments) < size:
        segments.append(held.pop())
    options = values_of(step.settings, [each for each in step.uses if each not in _NOT_FOR_TRIALS])
    if not settings.item_column and (options.get("context", "window") != "window" or "tfidf" in step.needs):
        raise SparkEmbedError(f"tune keeps the text's lines, and {name} needs whole documents; choose another model")
    method = all_models(snapshot.version.models)[name].method
    return Trials(Snapshot(snapshot.root, snapshot.version), segments, size, method, options, sets)


def _untried(
    snapshot: Snapshot, step: Step, names: Sequence[str], best: Trial, done: Sequence[Trial]
) -> Iterator[dict[str, Any]]:
    """One step from the best on each ladder. Options that have had the fewest trials come first."""

    def in_effect(options: Mapping[str, Any]) -> dict[str, Any]:
        return _in_effect(snapshot, step, overridden(step.settings, options))

    def changes(name: str) -> int:
        return len({trial.options.get(name) for trial in done})

    now, tried = in_effect(best.options), [in_effect(trial.options) for trial in done]
    now["epochs"] = now.get("epochs") or best.epochs
    for name in sorted(names, key=changes):
        for value in _beside(now[name], LADDERS[name]):
            if in_effect(options := best.options | {name: value}) not in tried:
                yield options


def _in_effect(snapshot: Snapshot, step: Step, settings: Settings) -> dict[str, Any]:
    values: dict[str, Any] = step.values(settings)
    if settings.item_column and "negatives" in values:
        values |= event_defaults(event_log(snapshot), settings)
    return values | {"sample": settings.sample or 1.0}


def _beside(value: Any, ladder: Sequence[Any]) -> list[Any]:
    """The next rung above and below, leaving out one that is nearly the same."""
    if value is None or isinstance(value, str):
        return [rung for rung in ladder if value and rung != value]
    return [
        *[rung for rung in ladder if rung > 1.25 * value][:1],
        *[rung for rung in ladder if 1.25 * rung < value][-1:],
    ]


def _config(name: str, method: str, best: Trial, first: Trial) -> str:
    lines = [f"{FIRST_LINE}. Score {best.score:.4f}; with the store's settings {first.score:.4f}.", f"[models.{name}]"]
    lines += (f"{option} = {json.dumps(value)}" for option, value in {"method": method, **best.options}.items())
    return "\n".join(lines) + "\n"
