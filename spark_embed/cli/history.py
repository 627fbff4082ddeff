"""The verbs that show and manage a store's versions."""

import argparse
import json

import msgspec

from spark_embed.base.settings import Settings, flag
from spark_embed.cli.output import add_json_flag, show
from spark_embed.store.store import Snapshot, Store, load_version
lazy from spark_embed.pipeline.versions import prune, rollback
lazy from spark_embed.store.cleaning import versions_in_views


def _store_arguments(parser: argparse.ArgumentParser, version: str | None = "a version other than the current") -> None:
    parser.add_argument("store", metavar="STORE")
    if version:
        parser.add_argument("--version", type=int, metavar="N", help=version)


def path_arguments(parser: argparse.ArgumentParser) -> None:
    _store_arguments(parser)
    parser.add_argument("table", metavar="TABLE", help="such as vocabulary or vectors/sgns")


def path_command(args: argparse.Namespace) -> None:
    print(Store(args.store, args.version).path(args.table))


def info_arguments(parser: argparse.ArgumentParser) -> None:
    _store_arguments(parser)
    add_json_flag(parser)


def info_command(args: argparse.Namespace) -> None:
    store, versions = Store(args.store, args.version), []
    for published in store.manifest.versions:
        each = Snapshot(store.root, load_version(store.root, store.manifest, published.number))
        versions.append(
            {"version": published.number, "created": f"{published.created:%Y-%m-%dT%H:%M:%SZ}"}
            | {name: getattr(each.corpus, name, None) for name in ("shards", "documents", "tokens")}
            | {
                "words": each.vocabulary.words if "vocabulary" in each.tables else None,
                "current": published.number == store.manifest.current,
            }
        )
    tables, settings = {table: store.path(table) for table in store.tables}, msgspec.to_builtins(store.settings)
    models = msgspec.to_builtins(store.version.models)
    if args.json:
        state = {"format": store.manifest.format, "version": store.number, "rolled_back": store.manifest.rolled_back}
        print(json.dumps(state | {"versions": versions, "tables": tables, "settings": settings, "models": models}))
        return
    print(f"{store.root}: version {store.number}, store format {store.manifest.format}")
    if store.manifest.rolled_back:
        print("It was rolled back: runs leave it as it is until one has --force.")
    print()
    show([version | {"current": "*" if version["current"] else ""} for version in versions])
    print()
    show([{"table": table, "location": location} for table, location in tables.items()])
    if models:
        print()
        own = {name: [f"{flag(key)} {value}" for key, value in each["own"].items()] for name, each in models.items()}
        show([{"model": name, "method": each["method"], "own settings": own[name]} for name, each in models.items()])
    defaults = msgspec.to_builtins(Settings())
    if changed := [
        {"setting": flag(name), "value": value} for name, value in settings.items() if value != defaults[name]
    ]:
        print()
        show(
            [row | {"value": row["value"] if isinstance(row["value"], tuple) else str(row["value"])} for row in changed]
        )


def rollback_arguments(parser: argparse.ArgumentParser) -> None:
    _store_arguments(parser, "the version to return to (default: the one before the current)")


def rollback_command(args: argparse.Namespace) -> None:
    store = rollback(args.store, args.version)
    print(f"Version {store.number} is current." + " It stays so until a run has --force." * store.manifest.rolled_back)


def prune_arguments(parser: argparse.ArgumentParser) -> None:
    _store_arguments(parser, None)
    parser.add_argument("--keep-versions", type=int, metavar="N", help="keep the newest N")
    parser.add_argument("--keep-days", type=float, metavar="N", help="keep those that were current within N days")
    parser.epilog = "Without either option, the store's own limits apply. With only one, the other keeps nothing."


def prune_command(args: argparse.Namespace) -> None:
    gone = prune(args.store, args.keep_versions, args.keep_days)
    store = Store(args.store)
    for number in sorted(versions_in_views(store.manifest, store.settings) - {store.number}):
        print(f"Version {number} stays, with its text, until a run with the metastore moves the catalog's views on.")
    print(f"Deleted version(s) {', '.join(map(str, gone))}." if gone else "No version is old enough to delete.")
