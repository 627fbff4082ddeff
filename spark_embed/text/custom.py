"""Loads a user's own tokenizer by name. A store records that name, so it must not reach just any code."""

import importlib
import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Callable
from typing import TypeVar

from spark_embed.base.errors import SparkEmbedError

Split = TypeVar("Split", bound=Callable[[str], list[str]])

_MARK = "is_spark_embed_tokenizer"


def custom_tokenizer(function: Split) -> Split:
    """Marks a function from one line of text to its tokens as fit for `--tokenizer module:function`."""
    setattr(function, _MARK, True)
    return function


def load_tokenizer(name: str) -> Callable[[str], list[str]]:
    """The marked function that `module:function` names, with its results checked."""
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise SparkEmbedError(f"--tokenizer cannot be {name!r}; use words, whitespace, or your own as module:function")
    module_name, function_name = name.split(":")
    if module_name == "__main__":
        raise SparkEmbedError(f"--tokenizer {name}: executors cannot import a script; move the function to a module")
    unmarked = SparkEmbedError(
        f"--tokenizer {name} is not marked as a tokenizer; decorate it with spark_embed.text.tokenizer.custom_tokenizer"
    )
    try:
        # Importing runs a module, so one that never mentions the decorator is not even imported.
        is_candidate = module_name in sys.modules or custom_tokenizer.__name__ in _source(module_name)
        module = importlib.import_module(module_name) if is_candidate else None
    except Exception as error:
        raise SparkEmbedError(
            f"--tokenizer {name} cannot be imported ({error!r}); install it, or put it on PYTHONPATH or in --py-files"
        ) from error
    if module is None:
        raise unmarked
    function = vars(module).get(function_name)
    if function is None:
        raise SparkEmbedError(f"--tokenizer {name}: {module_name} has no function {function_name}; check the name")
    if getattr(function, _MARK, None) is not True:
        raise unmarked

    def checked(line: str) -> list[str]:
        try:
            tokens = function(line)
        except Exception as error:
            raise SparkEmbedError(f"--tokenizer {name} failed with {error!r}; mend the function") from error
        if not isinstance(tokens, list | tuple) or not all(isinstance(token, str) for token in tokens):
            raise SparkEmbedError(f"--tokenizer {name} must return a list of strings; mend the function")
        return list(tokens)

    return checked


def _source(module_name: str) -> str:
    """A module's source, found without running it or its packages."""
    top, *rest = module_name.split(".")
    spec = importlib.util.find_spec(top)
    for name in rest:
        folders = spec and spec.submodule_search_locations
        spec = importlib.machinery.PathFinder.find_spec(name, list(folders)) if folders else None
    if spec is None:
        raise ModuleNotFoundError(f"no module named {module_name}")
    get_source = getattr(spec.loader, "get_source", None)
    return (get_source and get_source(spec.name)) or ""
