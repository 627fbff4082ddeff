"""The verbs that compute tables: run, count and train."""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from spark_embed.base.settings import NO_START
from spark_embed.cli.options import add_options, given_options
from spark_embed.cli.output import add_json_flag, show
from spark_embed.pipeline.config import with_config
from spark_embed.pipeline.record import RunRecord
from spark_embed.pipeline.update import update_store
from spark_embed.store.artifacts import CorpusArtifact, SequencesArtifact
from spark_embed.store.store import Store

NAMED_SHARDS = 10


def run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="file, folder, glob, URL, table:NAME, delta:TABLE or iceberg:TABLE"
    )
    parser.add_argument("--out", required=True, metavar="STORE", help="a store, or a new or empty folder")
    _shared_arguments(parser)


def train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="STORE")
    parser.set_defaults(inputs=[])
    _shared_arguments(parser)


def _shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="TOML file of options, under the same names")
    add_json_flag(parser)
    add_options(parser)
    parser.usage = parser.format_usage().split(" [-h]")[0].removeprefix("usage: ") + (
        " STORE [options]" if parser.get_default("inputs") == [] else " INPUT... --out STORE [options]"
    )


def _command(verb: str, args: argparse.Namespace) -> None:
    build(verb, args.inputs, args.out, given_options(args), args.json)


count_arguments = run_arguments
run_command, count_command, train_command = (partial(_command, verb) for verb in ("run", "count", "train"))


def build(verb: str, inputs: Sequence[str], out: str, given: Mapping[str, Any], as_json: bool = False) -> None:
    options = with_config(given)
    record = update_store(verb, inputs, out, options)
    if as_json:
        print(msgspec.json.encode(record).decode())
    elif record.outcome == "planned":
        print("The plan:" if record.plan else "Nothing to do.")
        for step, reason in record.plan.items():
            print(f"  {step}: {reason}")
        for kind, urls in record.shards.items():
            more = [f"and {len(urls) - NAMED_SHARDS:,} more"] * (len(urls) > NAMED_SHARDS)
            print(f"Shards {kind}:", *urls[:NAMED_SHARDS], *more, sep="\n  ")
        if record.objection:
            print(f"The gate would stop it: {record.objection}")
    elif not options.get("quiet"):
        _summarise(record)


def _summarise(record: RunRecord) -> None:
    store = Store(record.store, record.version)
    corpus, words = store.version.artifacts["corpus"], store.vocabulary.words
    assert isinstance(corpus, CorpusArtifact)
    if record.outcome == "unchanged":
        print(f"Nothing to do: version {store.number} of {store.root} is up to date.")
        return
    print(f"Published version {store.number} of {store.root} in {record.seconds:.1f} s.")
    skipped = f", {corpus.skipped:,} broken record(s) skipped" * bool(corpus.skipped)
    columns = f", from the column {' or '.join(map(repr, corpus.columns))}" * bool(corpus.columns)
    if isinstance(log := store.version.artifacts.get("sequences"), SequencesArtifact):
        print(f"{log.sequences:,} sequences, {log.events:,} events, {words:,} items{skipped}.")
        if log.without_item or log.without_sequence:
            print(f"Events left out: {log.without_item:,} with no item, {log.without_sequence:,} with no sequence.")
    else:
        print(f"{corpus.documents:,} documents, {corpus.tokens:,} tokens, {words:,} words{columns}{skipped}.")
    for name, model in store.models.items():
        if model.training and (start := model.recipe.settings.init_from) not in (None, NO_START):
            print(f"{name}: {model.training.pretrained_words:,} words began at the vectors of {start}.")
    stages = {"Spark's start-up": record.spark_start_seconds, **record.step_seconds}
    if times := [f"{name} {seconds:.1f}" for name, seconds in stages.items() if seconds >= 0.05]:
        print(f"Seconds: {', '.join(times)}")
    show([{"table": table, "location": store.path(table)} for table in store.tables])
    if not store.methods:
        print(f"There are no vectors yet; `spark-embed train {shlex.quote(store.root)} --method sgns` adds some.")
