"""WikiExtractor's default output: each article lies between a `<doc id="..." ...>` line and a `</doc>` line."""

import html
import re
from collections.abc import Iterator

from spark_embed.text.formats.batches import Row, records_of_rows
from spark_embed.text.formats.source import Source
from spark_embed.text.records import Records

_START = re.compile(rb'\s*<doc id="')
_TAG = re.compile(rb'^(?:<doc id="([^"\n]*)"[^\n]*>|</doc>)[ \t]*\n', re.MULTILINE)
_ESCAPE = re.compile("&(?:amp|lt|gt);")  # all that WikiExtractor escapes


def recognises(source: Source) -> bool:
    return bool(_START.match(source.head))


def read(source: Source) -> Iterator[Records]:
    problems = source.problems()
    article: tuple[int, str] | None = None  # the line and id of the open <doc>
    body = bytearray()
    for line, block in source.line_blocks():
        rows: list[Row] = []
        # Text, then a tag's id (None for </doc>), then text, and so on.
        parts = _TAG.split(block)
        for index in range(0, len(parts), 2):
            text = parts[index]
            if article:
                problems.check_size(article[0], len(body) + len(text))
                body += text
            elif text.strip():
                problems.broken(line + text.count(b"\n", 0, len(text) - len(text.lstrip())), "text outside any <doc>")
            line += text.count(b"\n")
            if index + 1 == len(parts):
                break
            own = parts[index + 1]
            if article and own is not None:
                problems.broken(article[0], "a <doc> without its </doc>")
            elif article:
                try:
                    unescaped = _ESCAPE.sub(lambda escape: html.unescape(escape[0]), body.decode().strip("\n"))
                    rows.append((article[0], unescaped.encode(), article[1]))
                except UnicodeDecodeError as error:
                    problems.undecodable(article[0] + 1 + body.count(b"\n", 0, error.start))
            article, body = None if own is None else (line, own.decode(errors="replace")), bytearray()
            line += 1
        yield from records_of_rows(rows, problems)
    if article:
        problems.broken(article[0], "a <doc> without its </doc>")
        yield from records_of_rows([], problems)
