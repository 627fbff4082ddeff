"""Turns a file's bytes into UTF-8 with LF line ends."""

import codecs
import itertools
import json
from collections.abc import Iterable, Iterator

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError

# The codecs that read a byte-order mark, and what their names mean for a file that has none.
_EXPECTING_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}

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
    except LookupError, ValueError:
        raise SparkEmbedError(f"--encoding cannot be {encoding!r}; try utf-8, utf-16-le, cp1252 or gb18030") from None
    name = codecs.lookup(encoding or "utf-8").name
    return _EXPECTING_MARK.get(name, name)


def marked_codec(first_bytes: bytes) -> str | None:
    """The codec that a byte-order mark names. Decoding with it drops the mark."""
    codec = json.detect_encoding(first_bytes)
    return codec if codec in _EXPECTING_MARK else None


def utf8_blocks(blocks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """The blocks as UTF-8 with LF line ends. A byte-order mark beats `encoding`; invalid bytes stay invalid."""
    blocks = iter(blocks)
    codec = marked_codec(first := next(blocks, b"")) or codec_name(encoding)
    blocks = itertools.chain([first.removeprefix(codecs.BOM_UTF8)], blocks)
    if not codec.startswith("utf-8"):
        blocks = (text.encode("utf-8", "surrogatepass") for text in codecs.iterdecode(blocks, codec, _KEEP_INVALID))
    after_return = False
    for block in filter(None, blocks):
        if after_return:
            block = block.removeprefix(b"\n")
        after_return = block.endswith(b"\r")
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def unless_utf8(blocks: Iterable[bytes], url: str, codec: str) -> Iterator[bytes]:
    """The blocks of a file that is said to be in `codec`. Refuses it at the end if it has proved to be UTF-8."""
    blocks, decoder = iter(blocks), codecs.getincrementaldecoder("utf-8")()
    is_garbled = "a".encode(codec) != b"a"
    for block in blocks:
        yield block
        try:
            is_garbled |= not decoder.decode(block).isascii()
            if b"\0" not in block:  # as UTF-16 has
                continue
        except UnicodeDecodeError:
            pass
        yield from blocks
        return
    if is_garbled and not decoder.getstate()[0]:
        raise SparkEmbedError(
            f"{url} is UTF-8, and --encoding {codec} would garble it; "
            f"pass --encoding utf-8, and convert any other files with `iconv -f {codec} -t utf-8`"
        )
