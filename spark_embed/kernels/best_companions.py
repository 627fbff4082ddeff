"""The baseline of co-occurrence counts: for some items, those that stand near them most."""

import numpy as np

from spark_embed.kernels.jit import kernel


@kernel
def best_companions(
    ids: np.ndarray, places: np.ndarray, starts: np.ndarray, asked: np.ndarray, items: int, window: int, k: int
) -> np.ndarray:
    """Item i stands in `ids` at places[starts[i] : starts[i + 1]]. A pair at distance d adds 1/d, on either side.

    Ties go to the lower id, which is the commoner item, and the commonest fill a short list.
    """
    best = np.full((len(asked), k), -1, np.int64)
    weights, touched = np.zeros(items), np.empty(items + k + 1, np.int64)
    for row, item in enumerate(asked):
        count = min(k + 1, items)
        touched[:count] = np.arange(count)
        for place in places[starts[item] : starts[item + 1]]:
            for step in (-1, 1):
                for distance in range(1, window + 1):
                    at = place + step * distance
                    if not 0 <= at < len(ids) or ids[at] < 0:
                        break
                    touched[count] = ids[at]
                    count += weights[ids[at]] == 0 and ids[at] > k
                    weights[ids[at]] += 1 / distance
        if item < items:
            weights[item] = -1
        for rank in range(k):
            winner, most = -1, -0.5
            for other in touched[:count]:
                if weights[other] > most or (weights[other] == most and other < winner):
                    winner, most = other, weights[other]
            if winner >= 0:
                best[row, rank], weights[winner] = winner, -1
        for other in touched[:count]:
            weights[other] = 0
        if item < items:
            weights[item] = 0
    return best
