"""What a run is asked to do, once flags, config file, store and defaults are laid over each other."""

import os
import posixpath
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import RunOptions, Settings, check_names, overridden
from spark_embed.pipeline import plan
from spark_embed.store.store import Snapshot
from spark_embed.text.decoding import codec_name, read_text
from spark_embed.text.formats import format_named
from spark_embed.text.tokenizer import Tokenizer, with_stop_word_files
from spark_embed.vectors.evaluation_sets import read_sets


@dataclass(frozen=True)
class Request:
    verb: str
    settings: Settings
    options: RunOptions
    wanted: tuple[str, ...]
    previous: Snapshot

    @classmethod
    def of(cls, verb: str, given: Mapping[str, Any], previous: Snapshot) -> Self:
        """Checks everything that can be checked before Spark starts."""
        check_names(given)
        options, settings = overridden(RunOptions(), given), overridden(previous.settings, given)
        if "stop_words" in given:
            settings = with_stop_word_files(settings)
        settings = msgspec.structs.replace(settings, eval_files=tuple(map(files.absolute, settings.eval_files)))
        read_sets(settings.eval_files)
        codec_name(settings.encoding)
        format_named(settings.input_format or "text")
        Tokenizer(settings).words("")
        if verb == "train" and "corpus" not in previous.version.artifacts:
            raise SparkEmbedError(f"{previous.root} holds no corpus to train from; use `spark-embed run` with an input")
        return cls(verb, settings, options, plan.wanted_tables(verb, previous.version, options, settings), previous)

    @property
    def steps(self) -> list[str]:
        return plan.with_needs(self.wanted, self.settings)

    def retrains(self, name: str) -> bool:
        """--from-scratch applies to the methods that --method names, or else to all."""
        named = {f"vectors/{method}" for method in self.options.method}
        return self.options.from_scratch and name.startswith("vectors/") and (name in named or not named)

    def check_no_training(self, stale: Mapping[str, str]) -> None:
        for name in stale:
            if name.startswith("vectors/"):
                raise SparkEmbedError(
                    f"`count` does not train, and would leave {name} behind the other tables; "
                    "use `run`, which takes --tables too, or --drop it"
                )


def with_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options over those of the TOML file that `config` names."""
    options = {name: value for name, value in given.items() if name != "config"}
    if not given.get("config"):
        return options
    url = files.absolute(given["config"])
    try:
        found = {key.replace("-", "_").lower(): value for key, value in tomllib.loads(read_text(url)).items()}
    except tomllib.TOMLDecodeError as error:
        raise SparkEmbedError(
            f'{url} is not TOML: {error}; write lines such as dim = 100 or method = "sgns"'
        ) from error
    try:
        for name, value in found.items():
            if isinstance(value, dict):
                raise SparkEmbedError(f"options stand at the top level; remove the heading [{name}]")
            if name in ("out", "input", "inputs"):
                raise SparkEmbedError(f"{name} is no option; give the input and --out on the command line")
        check_names(found)
        settings, _ = overridden(Settings(), found), overridden(RunOptions(), found)
    except SparkEmbedError as error:
        raise SparkEmbedError(f"{url}: {error}") from None
    beside = partial(_beside, url)
    paths = {
        "stop_words": [f"@{beside(word[1:])}" if word.startswith("@") else word for word in settings.stop_words],
        "eval_files": list(map(beside, settings.eval_files)),
        "init_from": found.get("init_from") and beside(found["init_from"]),
    }
    return found | {name: value for name, value in paths.items() if name in found} | options


def _beside(config: str, path: str) -> str:
    """A scheduler may start anywhere, so a config file's paths are relative to that file."""
    return posixpath.join(posixpath.dirname(config), os.path.expanduser(path)) if files.is_local(path) else path
