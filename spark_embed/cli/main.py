"""Parses the command line and turns failures into one line and an exit code."""

import argparse
import difflib
import importlib
import os
import sys
from collections.abc import Sequence

from spark_embed import __version__
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.redaction import without_secrets

# A verb's module has `NAME_arguments(parser)` and `NAME_command(args)`. It is imported only when the verb is used.
VERBS = {
    "demo": ("demo", "train on text that is already installed, and show some neighbours"),
    "run": ("build", "bring a store up to date with a corpus"),
    "count": ("build", "make the count tables, without training"),
    "train": ("build", "train from what a store already holds"),
    "tune": ("tune", "try settings within a time budget, and write the best for --config"),
    "similar": ("queries", "show the words nearest to a word"),
    "recommend": ("recommend", "show the items likeliest to follow an item or a session"),
    "similarity": ("queries", "show the cosine between words"),
    "analogy": ("queries", "A is to B as C is to what?"),
    "documents": ("queries", "show the documents nearest to a text or a document, by tf-idf"),
    "ratio": ("queries", "compare how often words stand near A and near B"),
    "evaluate": ("queries", "score methods on word pairs and analogies, or on the next item"),
    "embed": ("embed", "write a vector for each document of a corpus"),
    "export": ("exchange", "write vectors for word2vec, GloVe, fastText or MLlib"),
    "import": ("exchange", "bring word2vec, GloVe or fastText vectors into a store"),
    "wordnet": ("wordnet", "look words up in WordNet, and score or retrofit vectors by synonyms"),
    "report": ("report", "write one HTML file about a store"),
    "path": ("history", "print where a table is"),
    "info": ("history", "show a store's versions, tables and settings"),
    "rollback": ("history", "make an earlier version current"),
    "prune": ("history", "delete old versions"),
    "warm-up": ("warm_up", "compile the kernels and archive Spark's classes, so that commands start sooner"),
}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="spark-embed", description="Word vectors and count tables on Apache Spark.")
    parser.add_argument("--version", action="version", version=f"spark-embed {__version__}")
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for verb, (module_name, summary) in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=summary, allow_abbrev=False)
        if argv[:1] == [verb]:
            module = importlib.import_module(f"spark_embed.cli.{module_name}")
            name = verb.replace("-", "_")
            getattr(module, f"{name}_arguments")(verb_parser)
            verb_parser.set_defaults(command=getattr(module, f"{name}_command"))
            return _parse_verb(verb_parser, argv[1:])
    return parser.parse_args(argv or ["--help"])


def _parse_verb(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        near = difflib.get_close_matches(unknown[0].partition("=")[0], parser._option_string_actions, n=1)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}" + (f"; did you mean {near[0]}?" if near else ""))
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = None
    try:
        args = parse(list(sys.argv[1:] if argv is None else argv))
        args.command(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SparkEmbedError, OSError) as error:
        if getattr(args, "verbose", False):
            raise
        print(f"spark-embed: {without_secrets(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("spark-embed: interrupted; the same command carries on from here", file=sys.stderr)
        return 130
    return 0
