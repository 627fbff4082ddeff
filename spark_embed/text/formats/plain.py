"""Plain text: each line is a record."""

from collections.abc import Iterator

import numpy as np

from spark_embed.base.arrow import strings_at, utf8_strings
from spark_embed.text.formats.batches import is_valid_utf8
from spark_embed.text.formats.source import Problems, Source
from spark_embed.text.records import Records


def read(source: Source) -> Iterator[Records]:
    problems = source.problems()
    for first, block in source.line_blocks():
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        offsets = np.zeros(len(ends) + 1, np.int64)
        offsets[1:] = ends - np.arange(len(ends))  # where the lines end once the LFs are gone
        texts = strings_at(block.replace(b"\n", b""), offsets)
        if b"\0" not in block and is_valid_utf8(texts):
            yield Records(texts, np.arange(first, first + len(ends), dtype=np.int64), are_lines=True)
        else:
            yield _sound_lines(first, block, problems)


def _sound_lines(first: int, block: bytes, problems: Problems) -> Records:
    lines = {}
    for place, line in enumerate(block.splitlines(), first):
        try:
            line.decode()
        except UnicodeDecodeError:
            problems.undecodable(place)
            continue
        if b"\0" in line:
            problems.broken(place, "a NUL byte, which text does not hold")
        else:
            lines[place] = line
    places = np.fromiter(lines, np.int64)
    return Records(utf8_strings(list(lines.values())), places, are_lines=True, skipped=problems.take())
