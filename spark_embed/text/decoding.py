"""Turns a file's bytes into UTF-8 with LF line ends, whatever it was saved as."""

import codecs
import itertools
from collections.abc import Iterable, Iterator

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}

# Bytes that do not decode become a lone surrogate. That is invalid in UTF-8 too, so one later check finds their line.
_KEEP_INVALID = "spark_embed.keep_invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


def read_text(url: str, encoding: str | None = None) -> str:
    """The whole of a small text file, with LF line ends."""
    try:
        with files.reading(files.absolute(url)) as file:
            content = b"".join(utf8_blocks([file.read()], encoding))
    except OSError as error:
        raise SparkEmbedError(f"cannot read {url}: {error.strerror or error}") from error
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SparkEmbedError(f"{url}, line {line}: not valid {encoding or 'UTF-8'}; save the file as UTF-8") from None
    if "\0" in text:
        raise SparkEmbedError(f"{url} is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text")
    return text


def codec_name(encoding: str | None) -> str:
    """Python's own name for the value of --encoding."""
    try:
        "a".encode(encoding or "utf-8").decode(encoding or "utf-8", _KEEP_INVALID)
    except (LookupError, ValueError):
        raise SparkEmbedError(f"--encoding cannot be {encoding!r}; try utf-8, utf-16-le, cp1252 or gb18030") from None
    name = codecs.lookup(encoding or "utf-8").name
    # These three expect a byte-order mark, which is dealt with before they are asked.
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)


def utf8_blocks(blocks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """The blocks as UTF-8 with LF line ends. A byte-order mark beats `encoding`; invalid bytes stay invalid."""
    codec = codec_name(encoding)
    blocks = iter(blocks)
    first = next(blocks, b"")
    for mark, marked in _MARKS.items():
        if first.startswith(mark):
            first, codec = first[len(mark) :], marked
            break
    blocks = itertools.chain([first], blocks)
    after_return = False
    for block in blocks if codec == "utf-8" else _transcoded(blocks, codec):
        if not block:
            continue
        if after_return:
            block = block.removeprefix(b"\n")
        after_return = block.endswith(b"\r")
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _transcoded(blocks: Iterator[bytes], codec: str) -> Iterator[bytes]:
    for text in codecs.iterdecode(blocks, codec, _KEEP_INVALID):
        yield text.encode("utf-8", "surrogatepass")
