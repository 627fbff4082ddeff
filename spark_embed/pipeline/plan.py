"""Which steps a version consists of, and which of them are stale."""

from collections.abc import Iterable, Mapping
from typing import Any

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import RunOptions, Settings, flag
from spark_embed.steps.cooccurrence import COOCCURRENCE, PPMI
from spark_embed.steps.corpus import TOKEN_SETTINGS
from spark_embed.steps.neighbours import neighbours_step
from spark_embed.steps.phrases import PHRASES
from spark_embed.steps.step import Step, fingerprint, plain, values_of
from spark_embed.steps.tfidf import DOCUMENTS, TFIDF
from spark_embed.steps.vocabulary import VOCABULARY
from spark_embed.store.manifest import Artifact, Version
from spark_embed.train.methods import METHODS
from spark_embed.train.rounds import training_step

DEFAULT_METHOD = "sgns"
COUNT_TABLES = ("documents", "tfidf", "cooccurrence")
STEPS: dict[str, Step] = {
    "phrases": PHRASES,
    "vocabulary": VOCABULARY,
    "documents": DOCUMENTS,
    "tfidf": TFIDF,
    "cooccurrence": COOCCURRENCE,
    "ppmi": PPMI,
    **{f"vectors/{name}": training_step(trainer) for name, trainer in METHODS.items()},
    **{f"neighbours/{name}": neighbours_step(name) for name in METHODS},
}
# The corpus is the first step. Later ones depend on its content, or on its sources too: the files' names.
_CORPUS_FACTS = {"corpus": "content", "sources": "sources"}


def wanted_tables(verb: str, previous: Version, options: RunOptions, settings: Settings) -> tuple[str, ...]:
    """What the store had and what is asked for now, less what is dropped, with all that those need; in order."""
    for method in options.method:
        if method not in METHODS:
            raise SparkEmbedError(f"--method cannot be {method!r}: expected one of {', '.join(METHODS)}")
    asked = [_table(name, "--tables") for name in (*options.method, *options.tables)]
    if verb == "count":
        asked = asked or list(COUNT_TABLES)
    elif not options.method and not (previous.wanted and (verb == "run" or options.tables or _has_methods(previous))):
        asked.append(f"vectors/{DEFAULT_METHOD}")
    dropped = {name if name in previous.artifacts else _table(name, "--drop") for name in map(_long_name, options.drop)}
    wanted = [name for name in ("vocabulary", *previous.wanted, *asked) if name not in dropped or name == "vocabulary"]
    for name in wanted:
        for lost in dropped.intersection(with_needs([name], settings)):
            raise SparkEmbedError(f"--drop cannot remove {lost}, which {name} is made from; drop that as well")
    return tuple(name for name in with_needs(wanted, settings) if name != "phrases")


def _has_methods(version: Version) -> bool:
    return any(name.startswith("vectors/") for name in version.wanted)


def _long_name(name: str) -> str:
    return f"vectors/{name}" if name in (*METHODS, "imported") else name


def _table(name: str, option: str) -> str:
    if _long_name(name) not in STEPS or name == "phrases":
        tables = "documents, tfidf, cooccurrence, ppmi, vectors/METHOD or neighbours/METHOD"
        raise SparkEmbedError(f"{option} cannot be {name!r}: expected {tables}")
    return _long_name(name)


def with_needs(names: Iterable[str], settings: Settings) -> list[str]:
    """The steps, each after those that it needs."""
    ordered: list[str] = []
    for name in names:
        if name in STEPS:
            ordered += [*with_needs(STEPS[name].needs(settings), settings), name]
    return list(dict.fromkeys(ordered))


def carried_over(previous: Version, options: RunOptions) -> dict[str, Artifact]:
    """What no step makes, such as imported vectors."""
    gone = {"corpus", "changes", *STEPS, *map(_long_name, options.drop)}
    return {name: artifact for name, artifact in previous.artifacts.items() if name not in gone}


def settings_of(name: str, settings: Settings) -> dict[str, Any]:
    """The settings that a step's result depends on, itself or through earlier steps."""
    used = values_of(settings, TOKEN_SETTINGS)
    for step in (STEPS[each] for each in with_needs([name], settings)):
        for option in step.uses:
            value = getattr(settings, option)
            used[option] = step.when_unset.get(option) if value is None else value
    return plain(used)


def basis_of(name: str, settings: Settings, made: Mapping[str, Artifact]) -> dict[str, Any]:
    """All that a step would be made from now. An artifact with the same basis is fresh."""

    def identity(need: str) -> str:
        artifact = made["corpus" if need in _CORPUS_FACTS else need]
        # Training again gives other vectors from the same basis, so what follows from them looks at the folder.
        usual = fingerprint(artifact.folder if need.startswith("vectors/") else artifact.basis)
        return artifact.facts.get(_CORPUS_FACTS.get(need, "content"), usual)

    return {
        "settings": settings_of(name, settings),
        "inputs": {need: identity(need) for need in STEPS[name].needs(settings)},
    }


def why_stale(earlier: Artifact | None, settings: Mapping[str, Any], changed_inputs: Iterable[str]) -> str | None:
    if earlier is None:
        return "new"
    before = earlier.basis["settings"]
    changed = [flag(name) for name in {**before, **settings} if before.get(name) != settings.get(name)]
    changed = changed or ["corpus" if name == "sources" else name for name in changed_inputs]
    return f"{', '.join(dict.fromkeys(changed))} changed" if changed else None
