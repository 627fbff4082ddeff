"""The verb `embed`."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial

from spark_embed.base import files
from spark_embed.base.settings import listed
from spark_embed.cli.options import add_options
from spark_embed.embedding.embedder import WEIGHTINGS
from spark_embed.embedding.folders import INPUT_OPTIONS, embed_files
from spark_embed.embedding.result_folder import GONE_FILES

OPTIONS = (*INPUT_OPTIONS, "master", "verbose")
OWN_OPTIONS = ("method", "weighting", "normalise", "text_column", "keep_columns", "update", "gone_files", "version")


def embed_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="file, folder, glob or URL; or one table:NAME")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="a new or empty folder for the Parquet files")
    parser.add_argument("--method", metavar="M", help="whose vectors to use (default: the store's first)")
    parser.add_argument(
        "--weighting", type=str.lower, choices=WEIGHTINGS, default="mean", help="how words are averaged (default: mean)"
    )
    parser.add_argument("--normalise", action="store_true", help="scale each vector to length 1")
    parser.add_argument(
        "--text-column",
        action="append",
        default=SUPPRESS,
        metavar="NAME",
        help="field that holds the text; repeat it to join several (default: the store's, or found when obvious)",
    )
    parser.add_argument(
        "--keep-columns",
        action="extend",
        type=partial(listed, "keep_columns"),
        metavar="A,B",
        help="columns to copy to the result",
    )
    parser.add_argument("--update", action="store_true", help="add new and changed files to the result in --out")
    parser.add_argument(
        "--gone-files",
        choices=GONE_FILES,
        help="with --update, what becomes of the rows of files that no longer exist (default: the job stops)",
    )
    parser.add_argument("--version", type=int, metavar="N", help="read this version instead of the current one")
    add_options(parser, OPTIONS)


def embed_command(args: Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name in (*OPTIONS, *OWN_OPTIONS)}
    done, folder = embed_files(args.inputs, args.store, args.out, **options), files.absolute(args.out)
    print(f"Wrote {done.documents:,} documents to {folder}; {done.nulls:,} had nothing to embed, and are null.")
    if done.skipped:
        print(f"Skipped {done.skipped:,} broken records, which {folder}/_skipped lists.")
