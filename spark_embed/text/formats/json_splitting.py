"""Cuts a JSON array, or a series of indented objects, into its values without holding the whole file."""

from collections.abc import Iterable, Iterator

import numpy as np

from spark_embed.text.formats.source import Problems

_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")] = 1
_DEPTH_STEP[list(b"]}")] = -1
_IS_SYNTAX = bytes(byte in b'[]{},"' for byte in range(256))


def split_values(blocks: Iterable[bytes], is_array: bool, problems: Problems) -> Iterator[tuple[int, list[bytes]]]:
    """Batches of unparsed values, with the number of the first."""
    scanner = _Scanner()
    place, begun = 1, bytearray()
    for block in blocks:
        positions, marks, depths = scanner.scan(block)
        closes = (_DEPTH_STEP[marks] == -1) & (depths <= 0)
        opens = (marks == ord("[")) & (depths == 1) & is_array
        cuts = closes | opens | ((marks == ord(",")) & (depths == int(is_array)))
        values: list[bytes] = []
        start = 0
        for position, is_opening in zip(positions[cuts].tolist(), opens[cuts].tolist(), strict=True):
            keeps_mark = block[position] == ord("}")
            problems.check_size(place + len(values), len(begun) + position - start)
            value, begun = b"".join((begun, block[start : position + keeps_mark])), bytearray()
            start = position + 1
            if not value.strip():
                continue
            if is_opening:
                raise problems.error(place + len(values), "there is text between two JSON arrays; mend the file")
            values.append(value)
        begun += memoryview(block)[start:]
        yield place, values
        place += len(values)
        problems.check_size(place, len(begun))
    if scanner.depth or begun.strip():
        raise problems.error(place, "the JSON is cut short, or its quotes or brackets do not pair up; mend the file")


class _Scanner:
    """Finds the brackets and commas that lie outside strings."""

    def __init__(self) -> None:
        self.depth = 0
        self._in_string = False
        self._after_backslash = False

    def scan(self, block: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their positions in the next block, their bytes, and the depth after each."""
        if self._after_backslash and block:
            block = b"_" + block[1:]
        block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._after_backslash = block.endswith(b"\\") if block else self._after_backslash
        positions = np.flatnonzero(np.frombuffer(block.translate(_IS_SYNTAX), bool))
        marks = np.frombuffer(block, np.uint8)[positions]
        is_quote = marks == ord('"')
        in_string = np.logical_xor.accumulate(is_quote) ^ self._in_string
        outside = ~(in_string | is_quote)
        positions, marks = positions[outside], marks[outside]
        depths = self.depth + np.cumsum(_DEPTH_STEP[marks], dtype=np.int64)
        self._in_string = bool(in_string[-1]) if len(in_string) else self._in_string
        self.depth = int(depths[-1]) if len(depths) else self.depth
        return positions, marks, depths
