"""Loads a user's own tokenizer by name. A store records that name, so it must not reach just any code."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import json
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from spark_embed.base.errors import SparkEmbedError

_MARK = "is_spark_embed_tokenizer"


def custom_tokenizer[Split: Callable[[str], list[str]]](function: Split) -> Split:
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
        is_candidate = module_name in sys.modules or _mentions_mark(module_name)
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


def source_digest(name: str) -> str:
    """A digest of a tokenizer's module, and of the user's own modules that it imports, directly or not."""
    load_tokenizer(name)
    module_name = name.partition(":")[0]
    own_package = module_name.partition(".")[0]
    sources: dict[str, str] = {}
    waiting = [module_name]
    while waiting:
        current = waiting.pop()
        top, parent = current.partition(".")[0], current.rpartition(".")[0]
        spec = None if current in sources else _spec(current)
        if spec is None or (top != own_package and _is_library(top, spec)):
            continue
        sources[current] = _source(spec)
        waiting += [parent, *_imported(sources[current], current if spec.submodule_search_locations else parent)]
    return hashlib.sha256(json.dumps(sorted(sources.items())).encode()).hexdigest()[:16]


def _imported(source: str, package: str) -> Iterator[str]:
    """The names that a module imports anywhere, within functions too. Some are not modules."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # a relative import outside a package
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _is_library(package: str, spec: ModuleSpec) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(spec.origin or "").parts)
    # Spark puts its own archives on the path.
    return is_installed or package in {*sys.stdlib_module_names, "spark_embed", "pyspark", "py4j"}


def _spec(module_name: str) -> ModuleSpec | None:
    """Finds a module without running it or its packages."""
    top, *rest = module_name.split(".")
    try:
        spec = importlib.util.find_spec(top) if top else None
    except ValueError:  # a module that was made in memory
        return None
    for name in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(name, list(folders)) if folders else None
    return spec


def _source(spec: ModuleSpec) -> str:
    get_source = getattr(spec.loader, "get_source", None)
    return (get_source and get_source(spec.name)) or ""


def _mentions_mark(module_name: str) -> bool:
    if (spec := _spec(module_name)) is None:
        raise ModuleNotFoundError(f"no module named {module_name}")
    return custom_tokenizer.__name__ in _source(spec)
