"""The verb `recommend`, and `evaluate --next`."""

import sys
from argparse import ArgumentParser, Namespace

from spark_embed.cli.output import show
from spark_embed.cli.queries import add_store_arguments, add_top
from spark_embed.store.store import Store
from spark_embed.vectors.recommender import Recommender
lazy from spark_embed.vectors.next_item import evaluate_next


def recommend_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("items", metavar="ITEM", nargs="+", help="an item, or the items of a session, oldest first")
    parser.add_argument("--method", metavar="M", help="a model's name (default: the store's first)")
    add_top(parser)


def recommend_command(args: Namespace) -> None:
    recommender = Recommender.of(Store(args.store, args.version), args.method)
    found = recommender.recommend(args.items, args.top)
    if unknown := [item for item in args.items if item not in recommender]:
        print(f"spark-embed: passed over the unknown {', '.join(map(repr, unknown))}", file=sys.stderr)
    show([each._asdict() for each in found], args.json)


def show_next_scores(store: Store, args: Namespace) -> None:
    show([score._asdict() for score in evaluate_next(store, args.next, args.method, args.top)], args.json)
