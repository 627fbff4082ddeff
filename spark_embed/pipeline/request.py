"""What a run is asked to do, once flags, config file, store and defaults are laid over each other."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import NO_START, Model, RunOptions, Settings, overridden
from spark_embed.engine.dataframes import TABLE_PREFIX
from spark_embed.pipeline.plan import Menu, all_models
from spark_embed.steps.event_options import checked_for_events
from spark_embed.steps.step import Step, values_of
from spark_embed.store.artifacts import AnyArtifact
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot
from spark_embed.store.views import sql_name
from spark_embed.text.decoding import codec_name
from spark_embed.text.formats import format_named
from spark_embed.text.tokenizer import Tokenizer, with_stop_word_files, with_term_files
from spark_embed.train.methods import METHODS
from spark_embed.vectors.evaluation_sets import read_sets
from spark_embed.vectors.sparse import SPARSE_METHODS
from spark_embed.vectors.word_vectors import IMPORTED, RETROFITTED

DEFAULT_METHOD = "sgns"
COUNT_TABLES = ("documents", "tfidf", "cooccurrence")
_MODEL_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")  # it becomes part of folders' and views' names
_TAKEN_NAMES = {IMPORTED, RETROFITTED, *SPARSE_METHODS, *COUNT_TABLES, "vocabulary", "phrases", "changes", "skipped"}


@dataclass(frozen=True)
class Request:
    options: RunOptions
    version: Version  # with only the artifacts that no step makes, such as imported vectors
    steps: dict[str, Step]  # all but the corpus

    @classmethod
    def of(cls, verb: str, given: Mapping[str, Any], previous: Snapshot) -> Self:
        """Checks everything that can be checked before Spark starts. `given` is from `with_config`."""
        options = overridden(RunOptions(), given)
        settings = _settings(given, options, previous.settings)
        if verb == "train" and not previous.corpus:
            raise SparkEmbedError(f"{previous.root} holds no corpus to train from; use `spark-embed run` with an input")
        named = _named_models(given["models"], previous.version.models)
        if "init_from" in given:  # it overrules a start that the store chose by itself
            named = {name: _without_import(model) for name, model in named.items()}
        wanted, dropped = _wanted(verb, options, given["models"], named, Menu.of(settings, named), previous)
        named = {name: model for name, model in named.items() if f"vectors/{name}" in wanted}
        for name, model in all_models(named).items():
            if f"vectors/{name}" in wanted and f"vectors/{name}" not in previous.version.wanted:
                has_dim = "dim" in given or "dim" in model.own
                settings, named = _starting_at_import(name, model, has_dim, settings, named, previous, dropped)
        # --from-scratch applies to all models unless the command itself names some, since it is what erases text.
        anew = (options.method if given.get("names_methods") else all_models(named)) if options.from_scratch else ()
        version = Version(settings=settings, models=named, wanted=wanted, artifacts=_carried_over(previous, dropped))
        # `recommend` and the gate read them.
        contexts = [name.replace("vectors/", "contexts/") for name in wanted if settings.item_column]
        return cls(options, version, Menu.of(settings, named, anew).with_needs([*wanted, *contexts]))


def _settings(given: Mapping[str, Any], options: RunOptions, remembered: Settings) -> Settings:
    settings = _with_absolute_start(overridden(remembered, given))
    if "stop_words" in given:
        settings = with_stop_word_files(settings)
    if "terms" in given:
        settings = with_term_files(settings)
    # What was erased must not come back because a later command excludes something else.
    exclude = dict.fromkeys([*remembered.exclude, *settings.exclude])
    settings = msgspec.structs.replace(
        settings,
        exclude=tuple(pattern for pattern in exclude if pattern not in options.include),
        attributes=settings.attributes and _absolute_table(settings.attributes),
        eval_files=tuple(map(files.absolute, settings.eval_files)),
    )
    settings = checked_for_events(settings)
    if settings.item_column and not remembered.item_column and "sample" not in given:
        settings = overridden(settings, {"sample": 0})  # a common item is no stop word
    read_sets(settings.eval_files, settings.rating_column)
    codec_name(settings.encoding)
    format_named(settings.input_format or "text")
    Tokenizer(settings).words("")
    return settings


def _absolute_table(location: str) -> str:
    if location.startswith(TABLE_PREFIX):
        raise SparkEmbedError("--attributes takes files, not a table of Spark's catalog; give the table's folder")
    return location if location == "none" else files.absolute(location)


def _with_absolute_start(settings: Settings) -> Settings:
    if settings.init_from in (None, NO_START, IMPORTED):
        return settings
    return msgspec.structs.replace(settings, init_from=files.absolute(str(settings.init_from)))


def _named_models(given: Mapping[str, Mapping[str, Any]], remembered: Mapping[str, Model]) -> dict[str, Model]:
    named = dict(remembered)
    for name, own in given.items():
        if not _MODEL_NAME.fullmatch(str(name)) or name in _TAKEN_NAMES:
            raise SparkEmbedError(
                f"a model cannot be named {name!r}; use small letters, digits, - and _, and no table's name"
            )
        for other in all_models(named):
            if other != name and sql_name(other) == sql_name(name):
                raise SparkEmbedError(f"the models {name} and {other} would have one name in SQL; choose another name")
        earlier = all_models(named).get(name)
        methods = overridden(RunOptions(), own).method or [earlier.method if earlier else DEFAULT_METHOD]
        method = earlier.method if earlier and methods[0] == name else methods[0]
        if len(methods) > 1 or method not in METHODS:
            raise SparkEmbedError(
                f"the model {name} needs one method among {', '.join(METHODS)}, not {','.join(methods)}"
            )
        if earlier and earlier.method != method:
            raise SparkEmbedError(
                f"the model {name} is {earlier.method}, not {method}; choose another name, or --drop it"
            )
        checked = values_of(_with_absolute_start(overridden(Settings(), own)), sorted(own.keys() - {"method"}))
        named[name] = Model(method, {**(earlier.own if earlier else {}), **checked})  # type: ignore[dict-item]
    return named


def _wanted(
    verb: str, options: RunOptions, listed: Collection[str], named: Mapping[str, Model], menu: Menu, previous: Snapshot
) -> tuple[tuple[str, ...], set[str]]:
    """What the store had and what is asked for now, less what is dropped, with all that those need; and the dropped."""
    models, had = all_models(named), previous.version.wanted
    for method in options.method:
        if method not in models:
            raise SparkEmbedError(f"--method cannot be {method!r}: expected one of {', '.join(models)}")

    def step(name: str, option: str, others: Collection[str] = ()) -> str:
        for spelling in (f"vectors/{name}", name):
            if spelling in menu.offered or spelling in others:
                return spelling
        tables = "documents, tfidf, cooccurrence, ppmi, or vectors, neighbours, contexts or recommendations with /MODEL"
        raise SparkEmbedError(f"{option} cannot be {name!r}: expected {tables}")

    asked = [step(name, "--tables") for name in (*options.method, *listed, *options.tables)]
    has_models = any(menu.offered[name].trains for name in had)
    asks_for_model = any(name.startswith(("contexts/", "recommendations/")) for name in asked)
    if verb == "count":
        asked = asked or list(COUNT_TABLES)
    elif not (options.method or listed or asks_for_model or (had and (verb == "run" or options.tables or has_models))):
        asked.append(f"vectors/{DEFAULT_METHOD}")
    dropped = {step(name, "--drop", [f"vectors/{each}" for each in previous.models]) for name in options.drop}
    if "vocabulary" in dropped:
        raise SparkEmbedError("--drop cannot remove vocabulary, which every store of a corpus has; leave it out")
    wanted = [name for name in ("vocabulary", *had, *asked) if name not in dropped]
    for name in wanted:
        for lost in dropped.intersection(menu.with_needs([name])):
            raise SparkEmbedError(f"--drop cannot remove {lost}, which {name} is made from; drop that as well")
    return tuple(name for name in menu.with_needs(wanted) if name in menu.offered), dropped


def _starting_at_import(
    name: str,
    model: Model,
    has_dim: bool,
    settings: Settings,
    named: dict[str, Model],
    previous: Snapshot,
    dropped: Collection[str],
) -> tuple[Settings, dict[str, Model]]:
    """A new model starts from the store's import. The first one takes its dimension, unless another was chosen."""
    imported = previous.models.get(IMPORTED)
    if not imported or f"vectors/{IMPORTED}" in dropped or model.settings(settings).init_from:
        return settings, named
    if not has_dim and previous.methods == [IMPORTED] and settings.dim == Settings().dim:
        settings = overridden(settings, {"dim": imported.dim})
    if model.settings(settings).dim != imported.dim:
        return settings, named
    return settings, named | {name: Model(model.method, {**model.own, "init_from": IMPORTED})}


def _without_import(model: Model) -> Model:
    return Model(
        model.method, {key: value for key, value in model.own.items() if (key, value) != ("init_from", IMPORTED)}
    )


def _carried_over(previous: Snapshot, dropped: Collection[str]) -> dict[str, AnyArtifact]:
    outside = {f"vectors/{name}": each for name, each in previous.models.items() if name in (IMPORTED, RETROFITTED)}
    for name, artifact in outside.items():
        if artifact.is_retrofitted and name not in dropped:
            raise SparkEmbedError(
                f"{previous.root} holds retrofitted vectors, which other text would not match; "
                f"give --out another folder, or add --drop {artifact.model}"
            )
    return {name: artifact for name, artifact in outside.items() if name not in dropped}
