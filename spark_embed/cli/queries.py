"""The verbs that ask a store questions."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from spark_embed.base.errors import SparkEmbedError
from spark_embed.cli.output import add_json_flag, show
from spark_embed.store.store import Store
from spark_embed.vectors.space import ANALOGY_RULES, WordSpace
from spark_embed.vectors.sparse import SPARSE_METHODS, representation
lazy from spark_embed.cli.recommend import show_next_scores
lazy from spark_embed.vectors.documents import Documents
lazy from spark_embed.vectors.evaluation import ANALOGY_WORDS, Score, compare_on, quality
lazy from spark_embed.vectors.evaluation_sets import read_sets
lazy from spark_embed.vectors.ratios import ratios
lazy from spark_embed.vectors.score_table import score_table

METHOD_HELP = f"a model's name, such as sgns or imported, or {', '.join(SPARSE_METHODS)}"


def add_methods(parser: ArgumentParser, note: str = "") -> None:
    parser.add_argument(
        "--method",
        metavar="M,...",
        action="extend",
        default=[],
        type=lambda names: names.replace(",", " ").split(),
        help=f"{METHOD_HELP}{note} (default: all the store's vectors)",
    )


def add_rating_column(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rating-column", metavar="NAME", help="name or number of the ratings' column (default: the store's setting)"
    )


def add_store_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--version", type=int, metavar="N", help="read this version instead of the current one")
    add_json_flag(parser)


def _add_method(parser: ArgumentParser) -> None:
    parser.add_argument("--method", metavar="M", help=f"{METHOD_HELP} (default: the store's first)")


def add_top(parser: ArgumentParser) -> None:
    parser.add_argument("-k", "--top", type=int, default=10, metavar="K", help="number of results (default: 10)")


def _store(args: Namespace) -> Store:
    return Store(args.store, args.version)


def _space(args: Namespace) -> WordSpace:
    return representation(_store(args), args.method)


def similar_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("word", metavar="WORD")
    _add_method(parser)
    add_top(parser)


def similar_command(args: Namespace) -> None:
    show([near._asdict() for near in _space(args).similar(args.word, args.top)], args.json)


def similarity_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("first", metavar="WORD")
    parser.add_argument("others", metavar="OTHER", nargs="+")
    _add_method(parser)


def similarity_command(args: Namespace) -> None:
    space = _space(args)
    rows = [{"word": args.first, "other": to, "similarity": space.similarity(args.first, to)} for to in args.others]
    show(rows, args.json)


def analogy_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    for name, example in zip("abc", ("man", "king", "woman"), strict=True):
        parser.add_argument(name, metavar=name.upper(), help=f"such as {example}")
    parser.add_argument("--rule", type=str.lower, choices=ANALOGY_RULES, default="3cosadd", help="(default: 3cosadd)")
    _add_method(parser)
    add_top(parser)


def analogy_command(args: Namespace) -> None:
    show([near._asdict() for near in _space(args).analogy(args.a, args.b, args.c, args.top, args.rule)], args.json)


def documents_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("text", metavar="TEXT", nargs="*")
    parser.add_argument("--like", metavar="DOCUMENT", help="a document's source or doc_id, instead of a text")
    add_top(parser)


def documents_command(args: Namespace) -> None:
    if bool(args.text) == (args.like is not None):
        raise SparkEmbedError("give either a text or --like DOCUMENT")
    documents = Documents(_store(args))
    found = (
        documents.near_text(" ".join(args.text), args.top)
        if args.text
        else documents.near_document(args.like, args.top)
    )
    # In a table an id is a name to copy, not an amount with thousands separators.
    show([match._asdict() | ({} if args.json else {"doc_id": str(match.doc_id)}) for match in found], args.json)


def ratio_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    parser.add_argument("probes", metavar="PROBE", nargs="*", help="(default: the words that best tell A from B)")
    add_top(parser)


def ratio_command(args: Namespace) -> None:
    found = ratios(_store(args), args.a, args.b, args.probes, args.top)
    if args.json:
        show([row._asdict() | ({"ratio": None} if row.ratio == math.inf else {}) for row in found], as_json=True)
    else:
        show([dict(zip(("x", f"P(x|{args.a})", f"P(x|{args.b})", "ratio"), row, strict=True)) for row in found])


def evaluate_arguments(parser: ArgumentParser) -> None:
    add_store_arguments(parser)
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="word pairs, analogies or a folder (default: the store's --eval-files)"
    )
    parser.add_argument("--next", metavar="EVENTS", nargs="+", help="score the next item on these files of events")
    add_top(parser)
    add_methods(parser)
    add_rating_column(parser)
    parser.add_argument("--sections", action="store_true", help="show each section of an analogy file in the table")
    parser.add_argument(
        "--analogy-words",
        type=int,
        default=ANALOGY_WORDS,
        metavar="N",
        help=f"analogies use the N commonest words (default: {ANALOGY_WORDS})",
    )


def evaluate_command(args: Namespace) -> None:
    store = _store(args)
    if args.next:
        if args.files:
            raise SparkEmbedError("give either evaluation files or --next EVENTS")
        show_next_scores(store, args)
        return
    sets = read_sets(args.files or store.settings.eval_files, args.rating_column or store.settings.rating_column)
    if not sets:
        raise SparkEmbedError("name a word-pair file, an analogy file or a folder of them, or give --next EVENTS")
    spaces = {method: representation(store, method) for method in args.method or store.methods or [store.method()]}
    scores = dict(zip(spaces, compare_on(list(spaces.values()), sets, args.analogy_words), strict=True))
    if args.json:
        rows = [
            {"method": method, "quality": quality(found), "scores": list(map(asdict, found))}
            for method, found in scores.items()
        ]
        show(rows, as_json=True)
    else:
        show_scores(scores, args.sections)


def show_scores(scores: Mapping[str, Sequence[Score]], with_sections: bool = False) -> None:
    table = score_table(scores, with_sections)
    show([dict(zip(table.header, row, strict=True)) for row in table.rows])
    if table.note:
        print(table.note)
