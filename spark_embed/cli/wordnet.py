"""The verb `wordnet` and its subcommands. NLTK is slow to import, so only those that read WordNet do."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict

from spark_embed.cli.output import add_json_flag, show
from spark_embed.cli.queries import add_methods, add_store_arguments
from spark_embed.store.store import Store
from spark_embed.vectors.sparse import representation
from spark_embed.wordnet.recall import ASKED_WORDS, NEIGHBOURS, synonym_recall
from spark_embed.wordnet.retrofitting import ITERATIONS, STRENGTH
from spark_embed.wordnet.synonyms import Synonyms, synonym_groups
lazy from spark_embed.pipeline.retrofit import retrofit
lazy from spark_embed.wordnet.as_tables import write_wordnet_tables
lazy from spark_embed.wordnet.database import WordNet

DEFAULT = "(default: %(default)s)"


def wordnet_arguments(parser: ArgumentParser) -> None:
    subcommands = parser.add_subparsers(metavar="SUBCOMMAND", required=True)

    def add(
        action: Callable[[Namespace], None], summary: str, store: bool = False, own: bool = False
    ) -> ArgumentParser:
        sub = subcommands.add_parser(action.__name__[1:], help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(action=action)
        (add_store_arguments if store else add_json_flag)(sub)
        source = sub.add_mutually_exclusive_group()
        source.add_argument("--database", metavar="PATH", help="WordNet's folder or zip (default: the usual places)")
        if own:
            source.add_argument("--synonyms", metavar="FILE", help="your own list instead: a group of synonyms a line")
        return sub

    add(_info, "show where the database is, and how many strings it has")

    senses = add(_senses, "show a word's senses, with glosses, synonyms and hypernyms")
    senses.add_argument("word", metavar="WORD")
    similarity = add(_similarity, "show the path similarity of two words' nearest senses")
    similarity.add_argument("first", metavar="WORD", help="a word, or a synset such as bass.n.07")
    similarity.add_argument("others", metavar="OTHER", nargs="+")
    for sub in (senses, similarity):
        sub.add_argument("--pos", type=str.lower, help="noun, verb, adjective or adverb (default: all)")

    add(_tables, "write senses, synsets and relations as Parquet").add_argument("--to", metavar="FOLDER", required=True)

    missing = add(_missing, "show the corpus's commonest words that WordNet lacks", store=True)
    missing.add_argument("-k", "--top", type=int, default=50, metavar="K", help=f"number of results {DEFAULT}")

    recall = add(_recall, "score methods by the synonyms among a word's neighbours", store=True, own=True)
    add_methods(recall)
    recall.add_argument("-k", "--top", type=int, default=NEIGHBOURS, metavar="K", help=f"neighbours a word {DEFAULT}")
    recall.add_argument("--words", type=int, default=ASKED_WORDS, metavar="N", help=f"words to ask about {DEFAULT}")

    fit = add(_retrofit, "pull the vectors of synonyms together, into a new store", store=True, own=True)
    fit.add_argument("--out", metavar="STORE", required=True, help="a new store, or one of retrofitted vectors")
    fit.add_argument("--method", metavar="M", help="(default: the store's first)")
    fit.add_argument("--strength", type=float, default=STRENGTH, metavar="X", help=f"the synonyms' weight {DEFAULT}")
    fit.add_argument("--iterations", type=int, default=ITERATIONS, metavar="N", help=DEFAULT)
    fit.add_argument("--eval", "--eval-files", nargs="+", default=(), metavar="FILE", help="score before and after")


def wordnet_command(args: Namespace) -> None:
    args.action(args)


def _wordnet(args: Namespace) -> WordNet:
    return WordNet(args.database)


def _synonyms(args: Namespace) -> Synonyms:
    return _wordnet(args) if args.synonyms is None else args.synonyms


def _info(args: Namespace) -> None:
    wordnet = _wordnet(args)
    show([{"database": wordnet.reader.url, "version": wordnet.reader.get_version(), **wordnet.counts()}], args.json)


def _senses(args: Namespace) -> None:
    wordnet = _wordnet(args)
    senses = [sense._asdict() for sense in wordnet.senses(args.word, args.pos)]
    if not senses:
        raise wordnet.unknown(args.word, args.pos)
    columns = senses[0] if args.json else ("synset", "synonyms", "hypernyms", "gloss")
    show([{column: sense[column] for column in columns} for sense in senses], args.json)


def _similarity(args: Namespace) -> None:
    wordnet, rows = _wordnet(args), []
    for other in args.others:
        cells = args.first, other, *(wordnet.path_similarity(args.first, other, args.pos) or [None] * 3)
        rows.append(dict(zip(("word", "other", "synset", "other_synset", "similarity"), cells, strict=True)))
    show(rows, args.json)


def _tables(args: Namespace) -> None:
    written = write_wordnet_tables(_wordnet(args), args.to)
    show([{"table": name, "rows": rows} for name, rows in written.items()], args.json)


def _missing(args: Namespace) -> None:
    store = Store(args.store, args.version)
    show([word._asdict() for word in _wordnet(args).missing(store, args.top)], args.json)


def _recall(args: Namespace) -> None:
    store = Store(args.store, args.version)
    methods = args.method or store.methods or [store.method()]
    groups = synonym_groups(_synonyms(args))
    scores = {method: synonym_recall(representation(store, method), groups, args.top, args.words) for method in methods}
    show([{"method": method, **score._asdict()} for method, score in scores.items()], args.json)


def _retrofit(args: Namespace) -> None:
    options = {name: getattr(args, name) for name in ("method", "strength", "iterations")}
    done = retrofit(Store(args.store, args.version), args.out, _synonyms(args), eval_files=args.eval, **options)
    effects = [effect._asdict() for effect in done.effects]
    # Most of WordNet is outside any corpus, which is no news.
    unknown = done.unknown if args.synonyms else []
    if args.json:
        show([asdict(done) | {"effects": effects, "unknown": unknown}], as_json=True)
        return
    print(f"Moved {done.moved:,} of {done.words:,} words; they are --method {done.method} in {done.store}.")
    if unknown:
        print(f"Listed words that have no vector: {len(unknown):,}, such as {', '.join(map(repr, unknown[:5]))}.")
    show(effects)
    print("Recall on the synonyms that were trained on rises by construction. Judge by the other rows.")
