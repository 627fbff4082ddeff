"""Every option, declared once. Flags, help, config keys, keyword arguments and the manifest derive from these."""

import difflib
import math
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from msgspec import Meta

from spark_embed.base.errors import SparkEmbedError

Count = Annotated[int, Meta(ge=1, lt=2**62)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Words = tuple[str, ...]
Value = str | int | float | bool | None
# Any other list of words can be given as one string, with commas between them.
NEVER_SPLIT = ("exclude", "include")
NO_START = "none"


def about(description: str) -> Meta:
    return Meta(description=description)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """What a store remembers. None leaves the choice to the input or the method."""

    # Reading
    input_format: Annotated[
        str | None, about("text, jsonl, json, csv, tsv, parquet, orc, wet or wikiextractor (default: by file name)")
    ] = None
    encoding: Annotated[str | None, about("encoding of the input (default: UTF-8, or its byte-order mark)")] = None
    text_column: Annotated[str | None, about("field that holds the text (default: found when obvious)")] = None
    id_column: Annotated[str | None, about("field that names a record (default: id, if there is one)")] = None
    document: Annotated[
        Literal["record", "line", "paragraph", "file"], about("what a document is; in plain text a record is a line")
    ] = "record"
    skip_bad_records: Annotated[bool, about("skip broken records and list them in the table `skipped`")] = False
    exclude: Annotated[Words, about("leave out shards that match this glob, from now on; may be repeated")] = ()

    # Events
    item_column: Annotated[str | None, about("read the input as events: field that holds an item, or a list")] = None
    sequence_column: Annotated[str | None, about("field that names an event's session, basket or user")] = None
    time_column: Annotated[str | None, about("field that orders a sequence (default: the order of the input)")] = None
    time_format: Annotated[str | None, about("s, ms, us, ns or a strptime pattern (default: ISO 8601, Unix time)")] = (
        None
    )
    session_gap: Annotated[str | None, about("start a new sequence after a longer pause than this, such as 30m")] = None
    attributes: Annotated[str | None, about("table of the items' categories, brands or descriptions, or none")] = None

    # Words
    tokenizer: Annotated[str, about("words, whitespace, or your own as module:function")] = "words"
    keep_case: Annotated[bool, about("do not lower-case")] = False
    stop_words: Annotated[Words, about("words to drop, or @FILE for a file of them")] = ()
    phrases: Annotated[bool, about("learn collocations such as new_york")] = False
    phrase_style: Annotated[
        Literal["long", "pairs"],
        about("long: up to four words, not beginning or ending with one like `of`; pairs: any two"),
    ] = "long"
    terms: Annotated[Words, about("phrases of your own, always joined, or @FILE with one on each line")] = ()
    phrase_threshold: Annotated[Fraction, about("normalised PMI that a phrase must reach")] = 0.5
    min_count: Annotated[Count, about("drop words rarer than this")] = 5
    max_vocab: Annotated[Count | None, about("keep at most this many words")] = None

    # Contexts
    window: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)] | None,
        about("words on each side (default: 5; co-occurrence, GloVe, SVD and fasttext-cbow: 10; events: by the data)"),
    ] = None
    context: Annotated[Literal["window", "paragraph", "document"], about("what two words must share to co-occur")] = (
        "window"
    )
    weighting: Annotated[
        Literal["distance", "flat"] | None,
        about("a pair at distance d adds 1/d, or 1 (default: distance in a window, otherwise flat)"),
    ] = None
    sides: Annotated[Literal["both", "left", "right"], about("where a word's contexts stand")] = "both"
    ppmi_smoothing: Annotated[Positive, about("exponent of the context counts in PPMI")] = 0.75
    ppmi_shift: Annotated[Positive, about("PPMI is max(0, PMI - log2 of this)")] = 1.0

    # Training
    dim: Annotated[Annotated[int, Meta(ge=1, le=2048)], about("length of a vector")] = 100
    epochs: Annotated[
        Count | None, about("passes over the corpus (default: 5 to 10, by method and size; events: 3 to 20)")
    ] = None
    rate: Annotated[Positive | None, about("learning rate at the start (default: the method's)")] = None
    negatives: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None, about("noise words per step (default: the method's)")
    ] = None
    sample: Annotated[Fraction, about("thin out words commoner than this fraction; 0, as for events, keeps all")] = 1e-4
    seed: Annotated[Annotated[int, Meta(ge=0, lt=2**62)], about("seed of all random choices")] = 1
    output: Annotated[
        Literal["w", "w+c"] | None, about("publish word rows, or word plus context rows (default: the method's)")
    ] = None
    merge: Annotated[Literal["curvature", "mean"], about("how the workers' changes are combined")] = "curvature"
    direction: Annotated[
        Literal["both", "forward"] | None,
        about("word2vec: predict both sides, or only what follows (default: both; for events, by the data)"),
    ] = None
    noise_exponent: Annotated[
        Annotated[float, Meta(ge=-1, le=2)] | None,
        about("noise words are drawn by count to this power (default: 0.75)"),
    ] = None
    init_from: Annotated[
        str | None, about("store or vector file that training starts from, or none (default: the store's import)")
    ] = None
    min_ngram: Annotated[Count | None, about("fastText: shortest character n-gram (default: the method's)")] = None
    max_ngram: Annotated[Count | None, about("fastText: longest character n-gram (default: the method's)")] = None
    buckets: Annotated[Annotated[int, Meta(ge=1, lt=2**31)], about("fastText: hash buckets for n-grams")] = 2_000_000
    x_max: Annotated[Positive, about("GloVe: count from which a cell has full weight")] = 10.0
    alpha: Annotated[NonNegative, about("GloVe: exponent of the cell weight")] = 0.75
    decay: Annotated[Fraction, about("GloVe: weight decay; 0 is the published objective")] = 0.015
    empty_weight: Annotated[
        Fraction | None, about("GloVe: weight of two words that never met (default: the method's; 0 with --decay 0)")
    ] = None
    svd_matrix: Annotated[
        Literal["ppmi", "log", "raw", "tfidf"], about("SVD: the matrix to factorise; tfidf is LSA")
    ] = "ppmi"
    svd_exponent: Annotated[NonNegative, about("SVD: vectors are U times the singular values to this power")] = 0.5
    svd_tolerance: Annotated[Positive, about("SVD: stop when singular values change less than this fraction")] = 0.01
    neighbours: Annotated[Count, about("rows per word in the tables neighbours and recommendations")] = 10
    exact_neighbours: Annotated[bool, about("compare all pairs for a neighbour table, even above 200,000 words")] = (
        False
    )

    # Refreshing
    replay: Annotated[NonNegative, about("old tokens trained again per new token in a refresh")] = 3.0
    max_removed: Annotated[Fraction, about("stop a run that would remove over this fraction of the tokens")] = 0.1
    max_quality_drop: Annotated[Fraction, about("hold back a version whose score falls by over this fraction")] = 0.1
    eval_files: Annotated[Words, about("word-pair or analogy file that the quality gate scores")] = ()
    rating_column: Annotated[
        str | None, about("name or number of the ratings' column in word-pair files (default: found when obvious)")
    ] = None
    keep_versions: Annotated[Count, about("keep at least this many versions")] = 3
    keep_days: Annotated[NonNegative, about("keep versions that were current within this many days")] = 7.0
    catalog: Annotated[str | None, about("database in Spark's catalog that gets views of the current version")] = None
    catalog_format: Annotated[
        Literal["views", "delta", "iceberg"], about("what --catalog gets: views, or copies as Delta or Iceberg tables")
    ] = "views"

    @property
    def has_phrases(self) -> bool:
        return self.phrases or bool(self.terms)

    def __post_init__(self) -> None:
        if self.min_ngram and self.max_ngram and self.min_ngram > self.max_ngram:
            raise SparkEmbedError(f"--min-ngram {self.min_ngram} is above --max-ngram {self.max_ngram}; lower it")


class Model(msgspec.Struct, frozen=True):
    """A method under a name, and the settings in which it differs from the store."""

    method: str
    own: dict[str, Value] = {}

    def settings(self, of_store: Settings) -> Settings:
        return overridden(of_store, self.own)


class RunOptions(msgspec.Struct, frozen=True, kw_only=True):
    """What holds for one run only. A store remembers the methods and tables that these add or drop."""

    method: Annotated[
        Words, about("sgns, cbow, fasttext, fasttext-cbow, glove, svd or a model (default: the store's, or sgns)")
    ] = ()
    name: Annotated[str | None, about("the model that --method and the training options of this command are for")] = (
        None
    )
    tables: Annotated[
        Words,
        about("more tables: documents, tfidf, cooccurrence, ppmi, and neighbours, contexts or recommendations/MODEL"),
    ] = ()
    drop: Annotated[Words, about("table or model to remove from the store")] = ()
    append: Annotated[bool, about("add the input to the shards that the store already has")] = False
    rewritten: Annotated[
        Literal["keep", "replace"] | None,
        about("with --append, what becomes of earlier text whose files now hold other text (default: the run stops)"),
    ] = None
    allow_empty: Annotated[bool, about("with --append, pass over an input that does not exist or has no files")] = False
    include: Annotated[Words, about("forget this glob of an earlier --exclude")] = ()
    verify: Annotated[bool, about("read every file of the store, and make again what is damaged")] = False
    from_scratch: Annotated[bool, about("train anew instead of starting from the previous version")] = False
    force: Annotated[bool, about("publish despite the gate or a rollback")] = False
    dry_run: Annotated[bool, about("show the plan and its reasons, and change nothing")] = False
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=4096)] | None,
        about("tasks that train side by side (default: one per executor, or fewer for a small job)"),
    ] = None
    threads: Annotated[Annotated[int, Meta(ge=1, le=1024)] | None, about("threads per worker (default: its cores)")] = (
        None
    )
    master: Annotated[str | None, about("Spark master or sc:// URL (default: all cores of this machine)")] = None
    task_memory: Annotated[
        Annotated[int, Meta(ge=1)], about("megabytes that a task may use for counting and sorting")
    ] = 1024
    worker_memory: Annotated[
        Annotated[int, Meta(ge=1)] | None, about("megabytes of model in one worker (default: 3/4 of its free memory)")
    ] = None
    round_tokens: Annotated[Count | None, about("most tokens per worker between checkpoints (default: by model)")] = (
        None
    )
    lease_seconds: Annotated[Positive, about("how long a silent run keeps other hosts out of the store")] = 120.0
    quiet: Annotated[bool, about("print no progress and no summary")] = False
    verbose: Annotated[bool, about("show Spark's log and full tracebacks")] = False


def declared(group: type[msgspec.Struct]) -> dict[str, Any]:
    """The annotated type of each option in a group."""
    hints = get_type_hints(group, include_extras=True)
    return {name: hints[name] for name in group.__struct_fields__}


def value_type(kind: Any) -> msgspec.inspect.Type:
    """What an option's value is when it is not None."""
    described = msgspec.inspect.type_info(kind.__origin__)
    described = getattr(described, "types", [described])[0]
    return described.type if isinstance(described, msgspec.inspect.Metadata) else described


def choices(kind: Any) -> tuple[str, ...]:
    return getattr(value_type(kind), "values", ())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_names(given: Mapping[str, Any]) -> None:
    known = [*Settings.__struct_fields__, *RunOptions.__struct_fields__]
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            remedy = f"did you mean {near[0]}?" if near else "`spark-embed run --help` lists them"
            raise SparkEmbedError(f"there is no option {name!r}; {remedy}")


def overridden[Options: (Settings, RunOptions)](base: Options, given: Mapping[str, Any]) -> Options:
    """`base` with those of the given values that belong to it, each checked."""
    changes = {name: _checked(name, kind, given[name]) for name, kind in declared(type(base)).items() if name in given}
    return type(base)(**msgspec.structs.asdict(base) | changes)


def listed(name: str, text: str) -> list[str]:
    """The items in one string. A comma does not cut a pattern, a file's name, or itself."""
    items = [item.strip() for item in text.split(",") if item.strip()]
    is_whole = name in NEVER_SPLIT or (len(items) != 1 and (not items or os.path.exists(text.removeprefix("@"))))
    return [text] if is_whole and text.strip() else items


def _checked(name: str, kind: Any, value: Any) -> Any:
    if kind.__origin__ == Words:
        if isinstance(value, str):
            value = listed(name, value)
        elif isinstance(value, os.PathLike):
            value = [os.fspath(value)]
        elif isinstance(value, list | tuple | set | frozenset):
            value = list(map(str, value))
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    if (allowed := choices(kind)) and value is not None:
        if str(value).lower() not in allowed:
            raise SparkEmbedError(f"{flag(name)} cannot be {value!r}: expected one of {', '.join(allowed)}")
        value = str(value).lower()
    try:
        checked = msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        problem = f"{str(error).replace('`', '').lower()} ({kind.__metadata__[-1].description})"
        raise SparkEmbedError(f"{flag(name)} cannot be {value!r}: {problem}") from None
    if isinstance(checked, float) and not math.isfinite(checked):
        raise SparkEmbedError(f"{flag(name)} cannot be {value!r}: expected a finite number")
    return checked
