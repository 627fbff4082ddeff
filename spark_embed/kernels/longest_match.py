"""Joins phrases. This is plain Python: look-ups call it as it is, without Numba's start, and the steps compile it."""

from typing import Any


def join_longest(ids: Any, edge_starts: Any, edge_words: Any, joined: Any) -> int:
    """Joins the longest phrase at each place, from the left and in place. Returns how many ids are left.

    The phrases are a trie whose first nodes are the words; each edge leads to one of the rest, in order. Node n has
    the edges from edge_starts[n] to the next start, sorted by word. joined[n] is the id of the phrase that ends there,
    or -1. A negative id is in no phrase.
    """
    words = len(joined) - len(edge_words)
    at = size = 0
    while at < len(ids):
        node = ids[size] = ids[at]
        ahead = at = at + 1
        while node >= 0 and ahead < len(ids) and edge_starts[node] < edge_starts[node + 1]:
            edge, count = edge_starts[node], edge_starts[node + 1] - edge_starts[node]
            while count > 1:
                half = count >> 1
                edge, count = edge + half * (edge_words[edge + half] <= ids[ahead]), count - half
            node = words + edge if edge_words[edge] == ids[ahead] else -1
            ahead += 1
            if node >= 0 and joined[node] >= 0:
                ids[size], at = joined[node], ahead
        size += 1
    return size
