"""The verb `demo`: trains on the documentation inside installed Python packages."""

import importlib.util
import os
import re
import shlex
import sys
import sysconfig
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from spark_embed.cli.build import build
from spark_embed.cli.options import add_options, given_options
from spark_embed.cli.output import show
from spark_embed.vectors.word_vectors import WordVectors

PACKAGES = ("pyspark", "numpy", "pandas", "scipy")
NOT_DOCUMENTATION = {"site-packages", "dist-packages", "test", "tests", "idle_test", "proto", "__pycache__"}
# On so little text, CBOW with a narrow window finds words of the same kind, where skip-gram finds rare companions.
SETTINGS = {"method": "cbow", "output": "w", "dim": 64, "window": 3, "sample": 1e-3, "epochs": 15, "min_count": 10}
WORDS = ("three", "monday", "seconds", "sine", "largest", "faster", "error", "file", "socket", "column", "matrix")

# A docstring opens a line; a string that is assigned or passed is usually data.
_DOCSTRING = re.compile(r'^[ \t]*r?"""([^"]*(?:"(?!"")[^"]*)*)"""|""".*?"""', re.MULTILINE | re.DOTALL)
_BLANK_LINE = re.compile(r"\n\s*\n")
_MARKUP = re.compile(r":\w+:`|`")
_PLAIN_WORD = re.compile(r"(?<!\S)[A-Za-z]+[.,]?(?!\S)")


def demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="STORE", help="a new or empty folder (default: a temporary one)")
    add_options(parser, ("master", "quiet", "verbose"))


def demo_command(args: Namespace) -> None:
    out = args.out or tempfile.mkdtemp(prefix="spark-embed-demo-")
    print("Training on the documentation in Python's standard library, PySpark, NumPy, pandas and SciPy.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "documentation.txt")
        corpus.write_text("\n".join(installed_paragraphs()), encoding="utf-8")
        build("run", [str(corpus)], out, SETTINGS | given_options(args))
    vectors = WordVectors.of(out)
    print()
    show([{"word": w, "nearest": [near.word for near in vectors.similar(w, 6)]} for w in WORDS if w in vectors])
    command = _command()
    print(f"\nAsk about another word:\n  {command} similar {shlex.quote(out)} thread")
    print(f"Train on your own text, JSON Lines, CSV or Parquet:\n  {command} run YOUR_FILES --out my-store")


def _command() -> str:
    """How to call this program again: scripts/demo runs it from an environment that is not on the PATH."""
    beside = Path(sys.executable).with_name("spark-embed")
    if str(beside.parent) in os.get_exec_path() or not beside.exists():
        return "spark-embed"
    return shlex.quote(str(beside.relative_to(Path.cwd()) if beside.is_relative_to(Path.cwd()) else beside))


def installed_paragraphs() -> list[str]:
    """Each paragraph of prose once: libraries repeat many, and repeats would pass for meaning."""
    specs = filter(None, map(importlib.util.find_spec, PACKAGES))
    roots = [sysconfig.get_path("stdlib"), *(root for spec in specs for root in spec.submodule_search_locations or ())]
    sources = (path.read_text("utf-8", "replace") for root in roots for path in _python_files(root))
    return list(dict.fromkeys(paragraph for source in sources for paragraph in prose_of(source)))


def prose_of(source: str) -> Iterator[str]:
    """The paragraphs of a module's docstrings, without examples, tables and formulas. Parsing would take far longer."""
    for docstring in _DOCSTRING.findall(source):
        for paragraph in _BLANK_LINE.split(docstring):
            pieces = _MARKUP.sub("", paragraph.partition(">>>")[0]).split()
            if len(pieces) >= 4 and len(_PLAIN_WORD.findall(text := " ".join(pieces))) >= 0.6 * len(pieces):
                yield text


def _python_files(root: str) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - NOT_DOCUMENTATION)
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
