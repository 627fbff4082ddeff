"""Lays a command's options over those of its config file. Each model's own options end up under `models`."""

import os
import posixpath
import tomllib
from collections.abc import Mapping
from functools import partial
from typing import Any

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import NO_START, RunOptions, Settings, check_names, overridden
from spark_embed.pipeline.plan import MODEL_SETTINGS
from spark_embed.text.decoding import read_text
from spark_embed.vectors.word_vectors import IMPORTED

Given = dict[str, Any]


def with_config(given: Mapping[str, Any]) -> Given:
    """The given options over those of the TOML file that `config` names."""
    options = _sorted_out({name: value for name, value in given.items() if name != "config"})
    found = _read(files.absolute(given["config"])) if given.get("config") else {"models": {}}
    models = found["models"] | {name: found["models"].get(name, {}) | own for name, own in options["models"].items()}
    return found | options | {"models": models, "names_methods": bool(options.get("method"))}


def _sorted_out(given: Given) -> Given:
    """With `name`, the method and the training options are that model's."""
    models, name = given.pop("models", {}), given.pop("name", None)
    if not (isinstance(models, dict) and all(isinstance(own, dict) for own in models.values())):
        raise SparkEmbedError("each model needs a heading of its own, such as [models.wide], above its options")
    check_names(given)
    models = {key: _spelled(own) for key, own in models.items()}
    if name is not None:
        own = {key: given.pop(key) for key in list(given) if key in (*MODEL_SETTINGS, "method")}
        models, given["method"] = models | {name: models.get(name, {}) | own}, [name]
    for key, own in models.items():
        check_names(own)
        for option in own.keys() - {*MODEL_SETTINGS, "method"}:
            raise SparkEmbedError(f"{option} holds for the whole store, not for the model {key}; move it to the top")
    return given | {"models": models}


def _spelled(options: Mapping[str, Any]) -> Given:
    return {key.replace("-", "_").lower(): value for key, value in options.items()}


def _read(url: str) -> Given:
    try:
        found = _spelled(tomllib.loads(read_text(url)))
    except tomllib.TOMLDecodeError as error:
        raise SparkEmbedError(
            f'{url} is not TOML: {error}; write lines such as dim = 100 or method = "sgns"'
        ) from error
    try:
        for name, value in found.items():
            if isinstance(value, dict) and name != "models":
                raise SparkEmbedError(
                    f"options stand at the top level, or under [models.NAME]; remove the heading [{name}]"
                )
            if name in ("out", "input", "inputs"):
                raise SparkEmbedError(f"{name} is no option; give the input and --out on the command line")
        found = _sorted_out(found)
        overridden(RunOptions(), found)
        return _located(url, found) | {"models": {name: _located(url, own) for name, own in found["models"].items()}}
    except SparkEmbedError as error:
        raise SparkEmbedError(f"{url}: {error}") from None


def _located(config: str, found: Given) -> Given:
    """A scheduler may start anywhere, so a config file's paths are relative to that file."""
    settings, beside = overridden(Settings(), found), partial(_beside, config)
    paths = {
        "stop_words": [f"@{beside(word[1:])}" if word.startswith("@") else word for word in settings.stop_words],
        "terms": [f"@{beside(term[1:])}" if term.startswith("@") else term for term in settings.terms],
        "eval_files": list(map(beside, settings.eval_files)),
        "attributes": table if (table := settings.attributes) in (None, "none") else beside(str(table)),
        "init_from": start if (start := settings.init_from) in (None, NO_START, IMPORTED) else beside(str(start)),
    }
    return found | {name: value for name, value in paths.items() if name in found}


def _beside(config: str, path: str) -> str:
    return posixpath.join(posixpath.dirname(config), os.path.expanduser(path)) if files.is_local(path) else path
