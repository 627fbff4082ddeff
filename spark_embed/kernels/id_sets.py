"""A set of ids as a bit each, which also numbers its members from 0. Negative ids pass through."""

from typing import NamedTuple

import numpy as np

from spark_embed.kernels.jit import inlined, kernel

_ONE = np.uint64(1)


class IdSet(NamedTuple):
    bits: np.ndarray  # uint64
    before: np.ndarray  # per entry of `bits`, the number of members in earlier entries; then that of all

    @classmethod
    def of(cls, ids: np.ndarray, limit: int) -> IdSet:
        bits = no_ids(limit)
        add_ids(bits, ids)
        return numbered(bits)


def no_ids(limit: int) -> np.ndarray:
    """The bits of an empty set, for ids below `limit`."""
    return np.zeros(limit // 64 + 1, np.uint64)


@inlined
def _ones(bits: np.uint64) -> np.int64:
    """LLVM turns this into the CPU's instruction for it."""
    bits -= (bits >> _ONE) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def add_ids(bits: np.ndarray, ids: np.ndarray) -> None:
    for member in ids:
        if member >= 0:
            bits[np.uint64(member >> 6)] |= _ONE << np.uint64(member & 63)


@kernel
def numbered(bits: np.ndarray) -> IdSet:
    before = np.zeros(len(bits) + 1, np.int32)
    for entry in range(len(bits)):
        before[entry + 1] = before[entry] + _ones(bits[entry])
    return IdSet(bits, before)


@kernel
def members(chosen: IdSet) -> np.ndarray:
    """In ascending order."""
    ids = np.empty(chosen.before[-1], np.int32)
    for entry, bits in enumerate(chosen.bits):
        for number in range(chosen.before[entry], chosen.before[entry + 1]):
            ids[number] = 64 * entry + _ones(~bits & (bits - _ONE))
            bits &= bits - _ONE
    return ids


@kernel
def numbers_in(chosen: IdSet, ids: np.ndarray) -> np.ndarray:
    """Each id's place among the members, which it must be one of."""
    numbers = np.empty(len(ids), np.int32)
    for index, member in enumerate(ids):
        if member < 0:
            numbers[index] = member
        else:
            entry, lower = np.uint64(member >> 6), (_ONE << np.uint64(member & 63)) - _ONE
            numbers[index] = chosen.before[entry] + _ones(chosen.bits[entry] & lower)
    return numbers


@kernel
def count_ids(counts: np.ndarray, ids: np.ndarray) -> None:
    for member in ids:
        if member >= 0:
            counts[np.uint64(member)] += 1
