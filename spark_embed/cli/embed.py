"""The verb `embed`."""

from argparse import ArgumentParser, Namespace

from spark_embed.base import files
from spark_embed.cli.options import add_options
from spark_embed.embedding.embedder import WEIGHTINGS
from spark_embed.embedding.folders import INPUT_OPTIONS, embed_files

OPTIONS = (*INPUT_OPTIONS, "master", "verbose")


def embed_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="file, folder, glob or URL; or one table:NAME")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="a new or empty folder for the Parquet files")
    parser.add_argument("--method", metavar="M", help="whose vectors to use (default: the store's first)")
    parser.add_argument("--weighting", type=str.lower, choices=WEIGHTINGS, default="mean", help="(default: mean)")
    parser.add_argument("--normalise", action="store_true", help="scale each vector to length 1")
    parser.add_argument("--version", type=int, metavar="N", help="read this version instead of the current one")
    add_options(parser, OPTIONS)


def embed_command(args: Namespace) -> None:
    options = {
        name: value
        for name, value in vars(args).items()
        if name in (*OPTIONS, "method", "weighting", "normalise", "version")
    }
    done, folder = embed_files(args.inputs, args.store, args.out, **options), files.absolute(args.out)
    print(f"Wrote {done.documents:,} documents to {folder}; {done.nulls:,} had nothing to embed, and are null.")
    if done.skipped:
        print(f"Skipped {done.skipped:,} broken records, which {folder}/_skipped lists.")
