"""The verb `report`."""

from argparse import ArgumentParser, Namespace

from spark_embed.cli.queries import add_methods, add_rating_column
from spark_embed.report.page import MAP_WORDS, write_report
from spark_embed.store.store import Store


def report_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--to", "--out", metavar="FILE", required=True, help="the HTML file to write")
    parser.add_argument("--version", type=int, metavar="N", help="read this version instead of the current one")
    parser.add_argument(
        "--eval", "--eval-files", nargs="+", metavar="FILE", help="files to score (default: the store's --eval-files)"
    )
    add_rating_column(parser)
    add_methods(parser, "; the first is mapped")
    parser.add_argument(
        "--words", type=int, default=MAP_WORDS, metavar="N", help="map the N commonest words (default: %(default)s)"
    )


def report_command(args: Namespace) -> None:
    store = Store(args.store, args.version)
    options = {"eval_files": args.eval or (), "rating_column": args.rating_column, "methods": args.method}
    print(f"Wrote {write_report(store, args.to, words=args.words, **options)}.")
