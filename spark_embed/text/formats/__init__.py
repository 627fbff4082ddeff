"""The input formats. A new one is a module with `read(source)`, and a row in FORMATS."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats import delimited, foreign, json_records, orc, parquet, plain, results, wet, wikiextractor
from spark_embed.text.formats.source import Source
from spark_embed.text.records import Records


class Format(NamedTuple):
    read: Callable[[Source], Iterator[Records]]
    extensions: tuple[str, ...] = ()
    # Whether a file with no telling extension is in this format. Formats are asked in order, binary ones first.
    recognises: Callable[[Source], bool] = lambda source: False


FORMATS = {
    "parquet": Format(parquet.read, ("parquet", "parq", "pq"), parquet.recognises),
    "orc": Format(orc.read, ("orc",), orc.recognises),
    "wet": Format(wet.read, ("wet",), wet.recognises),
    "wikiextractor": Format(wikiextractor.read, (), wikiextractor.recognises),
    "jsonl": Format(json_records.read_lines, ("jsonl", "ndjson", "jsonlines")),
    "json": Format(json_records.read, ("json",), json_records.recognises),
    "csv": Format(delimited.read_csv, ("csv",)),
    "tsv": Format(delimited.read_tsv, ("tsv", "tab")),
    "text": Format(plain.read, ("txt", "text")),
}
_PASSED_OVER = Format(lambda source: iter(()))

_EXTENSION = re.compile(r"\.(\w+?)(\.(gz|gzip|bz2|xz|zst|zstd))?$")


def format_named(name: str) -> Format:
    for key, known in FORMATS.items():
        if name.lower() in (key, *known.extensions):
            return known
    raise SparkEmbedError(f"--input-format cannot be {name!r}; use one of {', '.join(FORMATS)}")


def format_of(source: Source) -> Format:
    """The format that --input-format names, or else the file's extension, or else its first bytes."""
    extension = found[1] if (found := _EXTENSION.search(source.url.lower())) else ""
    if results.recognises(source):
        return _PASSED_OVER
    if not (parquet.recognises(source) or orc.recognises(source)):  # `x.parquet.snappy` is plain Parquet
        foreign.refuse_containers(source, extension)
    if source.settings.input_format:
        return format_named(source.settings.input_format)
    # Anything is saved as `.txt`, so that extension tells nothing.
    telling = [known for known in FORMATS.values() if known is not FORMATS["text"]]
    named = next((known for known in telling if extension in known.extensions), None)
    if chosen := named or next((known for known in telling if known.recognises(source)), None):
        return chosen
    foreign.refuse_markup(source, extension)
    return FORMATS["text"]
