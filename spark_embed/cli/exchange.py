"""The verbs that move vectors to and from other tools."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from spark_embed.cli.output import add_json_flag, show
from spark_embed.cli.queries import add_rating_column, add_store_arguments, show_scores
from spark_embed.store.store import Store
from spark_embed.vectors.exchange.rows import FORMATS, IMPORT_FORMATS, PRECISIONS
lazy from spark_embed.vectors.exchange.exporting import export_vectors
lazy from spark_embed.vectors.exchange.importing import import_vectors
lazy from spark_embed.vectors.exchange.shrinking import OVERLAP_NEIGHBOURS


def export_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("--method", metavar="M", help="the model to write (default: the store's first)")
    parser.add_argument("--format", choices=FORMATS, required=True)
    parser.add_argument(
        "--to", "--out", metavar="FILE", required=True, help="a name ending .gz, .bz2, .xz or .zst compresses"
    )
    parser.add_argument("--max-words", type=int, metavar="N", help="keep the N commonest words")
    parser.add_argument("--dim", type=int, metavar="N", help="keep N principal components")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32", help="for word2vec and glove text")
    parser.add_argument("--space-as", default="_", metavar="TEXT", help="replaces a space inside a word (default: _)")
    parser.add_argument(
        "--eval-files", nargs="+", default=(), metavar="FILE", help="score these before and after making it smaller"
    )
    add_rating_column(parser)


def export_command(args: Namespace) -> None:
    names = ("method", "max_words", "dim", "precision", "space_as", "eval_files", "rating_column")
    options = {name: getattr(args, name) for name in names}
    done = export_vectors(Store(args.store, args.version), args.to, args.format, **options)
    if args.json:
        show([asdict(done)], as_json=True)
        return
    print(f"Wrote {done.words:,} words x {done.dim} to {done.location} ({done.size:,} bytes).")
    if args.format in ("word2vec", "glove") and ".bin" in args.to:
        print("The file is text; --format word2vec-bin writes the binary format.")
    if done.respelled:
        print(f"Words whose spaces became {args.space_as!r}: {done.respelled:,}.")
    if done.neighbour_overlap is not None:
        print(f"Words keep {done.neighbour_overlap:.1%} of their {OVERLAP_NEIGHBOURS} nearest neighbours.")
    if done.scores_before:
        show_scores({"before": done.scores_before, "after": done.scores_after})


def import_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="word2vec, GloVe or fastText vectors, compressed or not")
    parser.add_argument("--out", metavar="STORE", required=True, help="a new or existing store")
    parser.add_argument("--format", choices=IMPORT_FORMATS, help="(default: by the file's content)")
    parser.add_argument("--max-words", type=int, metavar="N", help="read only the first N words")
    parser.add_argument("--encoding", metavar="NAME", help="of the words, such as latin-1 or gbk (default: UTF-8)")
    parser.add_argument("--skip-bad-records", action="store_true", help="skip and count broken rows")
    parser.add_argument("--force", action="store_true", help="publish even if it scores worse than the earlier import")
    add_json_flag(parser)


def import_command(args: Namespace) -> None:
    options = {name: getattr(args, name) for name in ("max_words", "skip_bad_records", "encoding", "force")}
    done = import_vectors(args.file, args.out, args.format, **options)
    if args.json:
        show([asdict(done)], as_json=True)
        return
    print(f"Imported {done.words:,} words x {done.dim} ({done.format}) as --method imported, version {done.version}.")
    if done.repeated:
        print(f"Rows left out because they repeat an earlier word: {done.repeated:,}.")
    if done.skipped:
        print(f"Broken rows skipped: {done.skipped:,}.")
    if done.undecodable and not args.encoding:
        print(f"Words among them that are not UTF-8: {done.undecodable:,}. If the file is not, give --encoding.")
