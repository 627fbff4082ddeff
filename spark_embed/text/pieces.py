"""Cuts large files into pieces that tasks can read side by side."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import xxhash

from spark_embed.base import files
from spark_embed.base.settings import Settings
from spark_embed.text.formats import FORMATS, format_of, json_records, parquet
from spark_embed.text.formats.source import opened
from spark_embed.text.records import Piece, Shard

PIECE_BYTES = 32 << 20

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)  # not worth a look
# No piece starts with what could be taken for a byte-order mark, so the byte after the cut must be in sight.
_AFTER_LINE = re.compile(rb"\n(?=[^\0\xef\xfe\xff])")
_AFTER_PARAGRAPH = re.compile(rb"\n[ \t\r]*" + _AFTER_LINE.pattern)


class _Stretch(NamedTuple):
    """Bytes of a file, chosen without regard to its lines."""

    url: str
    start: int
    stop: int
    boundaries: tuple[re.Pattern[bytes], ...]  # where it may be cut, best first


def split_shards(
    shards: Sequence[Shard], settings: Settings, map_tasks: Callable[..., list[Any]], piece_bytes: int = PIECE_BYTES
) -> list[Piece]:
    """The shards' pieces, in order. Most shards are one piece. All reading is done through `map_tasks`."""
    divisible = (shard for shard in shards if not (shard.table or _COMPRESSED.search(shard.url)))
    large = [shard for shard in divisible if shard.size >= 2 * piece_bytes]
    if not large or settings.document == "file":
        return [Piece(shard) for shard in shards]
    plans = dict(zip(large, map_tasks(partial(_plan, settings, piece_bytes), large), strict=True))
    stretches = [part for plan in plans.values() for part in plan if isinstance(part, _Stretch)]
    surveys = dict(zip(stretches, map_tasks(_survey, stretches) if stretches else [], strict=True))
    pieces: list[Piece] = []
    for shard in shards:
        plan = plans.get(shard, [Piece(shard)])
        pieces += plan if isinstance(plan[0], Piece) else _at_lines(shard, [surveys[stretch] for stretch in plan])
    return pieces


def combined_digest(digests: Sequence[int]) -> int:
    """A shard's digest, from those of its pieces in order."""
    return digests[0] if len(digests) == 1 else xxhash.xxh3_64_intdigest(msgspec.json.encode(list(digests)))


def _plan(settings: Settings, piece_bytes: int, shard: Shard) -> list[Piece] | list[_Stretch]:
    count = shard.size // piece_bytes
    with opened(shard.url, settings) as source:
        found = format_of(source)
        if found is FORMATS["parquet"] and not source.is_compressed:
            rows = parquet.rows_by_group(source)
            cuts = sorted({len(rows) * number // count for number in range(count + 1)})
            if len(cuts) > 2:
                return _pieces(shard, [(cut, 1 + sum(rows[:cut])) for cut in cuts[:-1]], len(rows))
        if not source.is_plain_utf8:
            return [Piece(shard)]
        if found is FORMATS["text"]:
            # A paragraph may be a context though it is no document, so only one that fills a stretch is cut.
            boundaries = (_AFTER_PARAGRAPH,) + (_AFTER_LINE,) * (settings.document != "paragraph")
        elif found in (FORMATS["jsonl"], FORMATS["json"]) and json_records.can_split(source):
            boundaries = (_AFTER_LINE,)
        else:
            return [Piece(shard)]
    edges = [shard.size * number // count for number in range(count + 1)]
    return [_Stretch(shard.url, start, stop, boundaries) for start, stop in itertools.pairwise(edges)]


class _Survey(NamedTuple):
    lines: int  # that end in the stretch
    cut: int | None  # its first boundary, as a place in the file
    lines_before_cut: int


def _survey(stretch: _Stretch) -> _Survey:
    size = stretch.stop - stretch.start
    with files.reading(stretch.url, read_ahead=False) as file:
        file.seek(stretch.start)
        content = file.read(size + 1)  # one more, to tell a lone CR from a CRLF

    def lines(end: int) -> int:
        returns = content.count(b"\r", 0, end) - content.count(b"\r\n", 0, end + 1) if b"\r" in content else 0
        return content.count(b"\n", 0, end) + returns

    matches = (boundary.search(content) for boundary in stretch.boundaries if stretch.start)
    found = next(filter(None, matches), None)
    return _Survey(lines(size), stretch.start + found.end() if found else None, lines(found.end()) if found else 0)


def _at_lines(shard: Shard, surveys: list[_Survey]) -> list[Piece]:
    starts, line = [(0, 1)], 1
    for survey in surveys:
        if survey.cut is not None:
            starts.append((survey.cut, line + survey.lines_before_cut))
        line += survey.lines
    return _pieces(shard, starts, shard.size)


def _pieces(shard: Shard, starts: list[tuple[int, int]], end: int) -> list[Piece]:
    """From each piece's start and first place."""
    stops = [*(start for start, _ in starts[1:]), end]
    return [
        Piece(shard, number, range(start, stop), place, (stop - start) / end)
        for number, ((start, place), stop) in enumerate(zip(starts, stops, strict=True))
    ]
