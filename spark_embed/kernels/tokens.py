"""Turns text into word ids.

Text first becomes a *folded stream*: the bytes of its pieces, case folded, between control bytes that UTF-8 never
uses. The pieces are then numbered, which gives a stream of ids and breaks:

    "A b.\\n\\nc" as one record  ->  a GAP b GAP LINE PARAGRAPH c NEXT_RECORD DOCUMENT  ->  0 1 -3 2 -7
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from spark_embed.kernels.jit import inlined, kernel
from spark_embed.kernels.random import HALF, LOW_HALF
from spark_embed.kernels.simd import load_bytes, prefetch
from spark_embed.kernels.streams import DOCUMENT, LINE, PARAGRAPH

GAP = 0xF8  # a control byte is GAP | flags
NEXT_RECORD = GAP | PARAGRAPH  # free for this, since it lacks LINE
PADDING = 8

_BATCH = 64
_ALL_BITS = np.uint64(2**64 - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _is_blank(text: np.ndarray, start: int, stop: int) -> bool:
    while start < stop and text[start] <= 32:
        start += 1
    return start == stop


@kernel
def fold(
    text: np.ndarray, offsets: np.ndarray, table: np.ndarray, line: int, paragraph: int, record: int
) -> np.ndarray:
    """The folded stream of the records text[offsets[i] : offsets[i + 1]].

    `table` maps each byte, and CR and LF to GAP | LINE. The last three are the flags of the break after a line, after a
    blank line and after a record; a record with flags 0 ends as a line does. Where the hyphen is a gap, so are
    U+2010 to U+201F.
    """
    stream = np.empty(offsets[-1] - offsets[0] + 2 * len(offsets), np.uint8)
    size = 0
    for index in range(len(offsets) - 1):
        at = line_start = offsets[index]
        stop = offsets[index + 1]
        while stop > at and table[text[stop - 1]] == GAP | LINE:
            stop -= 1
        while at < stop:
            byte = table[text[np.uint64(at)]]
            if byte == GAP | LINE:
                at += text[at] == 13 and text[at + 1] == 10
                byte = GAP | (paragraph if _is_blank(text, line_start, at) else line)
                line_start = at + 1
            elif byte == 0xE2 and table[ord("-")] == GAP and text[at + 1] == 0x80 and text[at + 2] >> 4 == 9:
                byte, at = np.uint8(GAP), at + 2
            stream[np.uint64(size)] = byte
            size += 1
            at += 1
        stream[size] = NEXT_RECORD
        stream[size + 1] = GAP | (record or (paragraph if _is_blank(text, line_start, stop) else line))
        size += 2
    return stream[:size]


@inlined
def _until_control(stream: np.ndarray, at: int) -> tuple[np.uint64, int]:
    """Up to eight bytes of a piece, filled up with 0xFF, and how many they are."""
    word = load_bytes(stream.ctypes.data, at)
    pairs = word & (word << np.uint64(1))
    controls = pairs & (pairs << np.uint64(2)) & (word << np.uint64(4)) & np.uint64(0x8080808080808080)
    if not controls:
        return word, 8
    length = np.int64(trailing_zeros(controls) >> np.uint64(3))  # type: ignore[call-arg]
    return word | (_ALL_BITS << np.uint64(8 * length)), length


@inlined
def _key(stream: np.ndarray, at: int) -> tuple[np.uint64, int]:
    """A piece's key and length. Up to seven bytes are their own key; more are hashed, with a clear top bit."""
    key, length = _until_control(stream, at)
    if length < 8:
        return key, length
    more = 8
    while more == 8:
        word, more = _until_control(stream, at + length)
        key = (key ^ (key >> np.uint64(29))) * _MIXER + word
        length += more
    return (key ^ (key >> np.uint64(32))) >> np.uint64(1) | np.uint64(1), length


@inlined
def _slot(key: np.uint64, bits: int) -> np.int64:
    return np.int64(((key ^ (key >> np.uint64(31))) * _MIXER) >> np.uint64(64 - bits))


@inlined
def _is_same_piece(stream: np.ndarray, first: int, kept: np.ndarray, second: int) -> bool:
    while True:
        word, length = _until_control(stream, first)
        if word != _until_control(kept, second)[0]:
            return False
        if length < 8:
            return True
        first, second = first + 8, second + 8


@kernel
def _grown(table: np.ndarray, bits: int) -> np.ndarray:
    larger = np.zeros((1 << bits, 2), np.uint64)
    for old in range(len(table)):
        if table[old, 0]:
            slot = _slot(table[old, 0], bits)
            while larger[slot, 0]:
                slot = (slot + 1) & (len(larger) - 1)
            larger[slot, 0], larger[slot, 1] = table[old, 0], table[old, 1]
    return larger


@inlined
def _find_batch(
    stream: np.ndarray,
    at: int,
    ids: np.ndarray,
    size: int,
    table: np.ndarray,
    bits: int,
    keys: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int, int]:
    """Notes the next pieces' keys, and in `found` their start, length and place in `ids`. Breaks go into `ids`."""
    end = len(stream) - PADDING
    count = 0
    while at < end and count < _BATCH:
        if stream[at] >= GAP:
            ids[size] = GAP - np.int32(stream[at])
            size += stream[at] != GAP
            at += 1
            continue
        keys[count], length = _key(stream, at)
        prefetch(table.ctypes.data, 16 * _slot(keys[count], bits))
        found[count, 0], found[count, 1], found[count, 2] = at, length, size
        count, size = count + 1, size + 1
        at += length + (stream[at + length] == GAP)
    return at, size, count


@inlined
def _look_up(
    stream: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
    table: np.ndarray,
    bits: int,
    kept: np.ndarray,
    offsets: np.ndarray,
    pieces: int,
    ids: np.ndarray,
) -> int:
    """Writes the batch's ids, adding new pieces. Returns the number of pieces."""
    for index in range(len(keys)):
        key, first, length = keys[index], found[index, 0], found[index, 1]
        slot = np.uint64(_slot(key, bits))
        while table[slot, 0]:
            if table[slot, 0] == key and (
                length < 8 or _is_same_piece(stream, first, kept, np.int64(table[slot, 1] >> HALF))
            ):
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        else:
            start = offsets[pieces]
            table[slot, 0], table[slot, 1] = key, (start + pieces) << 32 | pieces
            for letter in range(length):
                kept[start + pieces + letter] = stream[first + letter]
            kept[start + pieces + length] = GAP
            pieces += 1
            offsets[pieces] = start + length
        ids[np.uint64(found[index, 2])] = table[slot, 1] & LOW_HALF
    return pieces


@kernel
def _number_pieces(
    stream: np.ndarray, table: np.ndarray, bits: int, kept: np.ndarray, offsets: np.ndarray, pieces: int
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Returns the ids, and the new `table`, `bits` and number of `pieces`."""
    end = len(stream) - PADDING
    ids = np.empty(len(stream), np.int32)
    keys, found = np.empty(_BATCH, np.uint64), np.empty((_BATCH, 3), np.int64)
    at = size = 0
    while at < end:
        if 3 * (pieces + _BATCH) > len(table):
            bits += 1
            table = _grown(table, bits)
        # A batch of pieces is found before any is looked up, so that their slots are fetched together.
        at, size, count = _find_batch(stream, at, ids, size, table, bits, keys, found)
        pieces = _look_up(stream, keys[:count], found, table, bits, kept, offsets, pieces, ids)
    return ids[:size], table, bits, pieces


class Numbering:
    """Numbers the pieces of folded streams, in order of first appearance."""

    def __init__(self) -> None:
        self.size, self._bits = 0, 12
        self._table = np.zeros((1 << self._bits, 2), np.uint64)  # key; then the piece's place in `kept`, above its id
        # Kept pieces are compared here, closer together than in the stream. Each is followed by a gap.
        self._kept = np.empty(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)  # not counting the gaps

    def number(self, streams: list[np.ndarray]) -> tuple[np.ndarray, bytes, np.ndarray]:
        """The int32 ids, with each break or record mark as minus its flags; then the new pieces' bytes and offsets."""
        stream, known = np.concatenate([*streams, np.full(PADDING, GAP, np.uint8)]), self.size
        used = self._offsets[known] + known
        kept = self._kept = with_room(self._kept, used, len(stream) + PADDING)
        offsets = self._offsets = with_room(self._offsets, known + 1, len(stream) // 2)
        ids, self._table, self._bits, self.size = _number_pieces(stream, self._table, self._bits, kept, offsets, known)
        letters = kept[used : offsets[self.size] + self.size].tobytes().replace(bytes([GAP]), b"")
        return ids, letters, offsets[known : self.size + 1] - offsets[known]


def with_room(values: np.ndarray, used: int, room: int) -> np.ndarray:
    """An array that begins with `values[:used]` and has `room` after that. Untouched room takes no memory."""
    if used + room <= len(values):
        return values
    larger = np.empty(2 * used + room, values.dtype)
    larger[:used] = values[:used]
    return larger


@kernel
def expand(pieces: np.ndarray, starts: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replaces piece p by words[starts[p] : starts[p + 1]], and each run of breaks by one.

    Returns the ids, and for each document the record that it starts in. A document has at least one word.
    """
    only = np.full(len(starts) - 1, -1, np.int32)
    for piece in range(len(only)):
        if starts[piece + 1] - starts[piece] == 1:
            only[piece] = words[starts[piece]]
    room = breaks = 0
    for piece in pieces:
        breaks += piece < 0
        room += 1 if piece < 0 or only[piece] >= 0 else starts[piece + 1] - starts[piece]
    ids, first_records = np.empty(room, np.int32), np.empty(breaks, np.int64)
    size = record = documents = 0
    in_document = False
    for piece in pieces:
        if piece >= 0:
            before = size
            if only[piece] >= 0:
                ids[size] = only[piece]
                size += 1
            else:
                for index in range(starts[piece], starts[piece + 1]):
                    ids[size] = words[index]
                    size += 1
            if not in_document and size > before:
                in_document, first_records[documents] = True, record
                documents += 1
        elif piece == GAP - NEXT_RECORD:
            record += 1
        elif size:
            if ids[size - 1] >= 0:
                ids[size] = piece
                size += 1
            ids[size - 1] = -(-ids[size - 1] | -piece)
            in_document = in_document and not -piece & DOCUMENT
    return ids[:size], first_records[:documents]
