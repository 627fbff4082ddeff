"""Trains skip-gram, CBOW and fastText on a stream of word ids.

The model is one matrix. Of V words, word w has the output row w and the input row V + w. Its input is the mean of that
row and any extra rows that the objective lists for it, such as those of fastText's n-grams.

As a word enters the window its input is pooled into a slot of a small ring. Steps work on the slots, which stay in
the first-level cache. As the word leaves, what its slot has gained is added to each of its rows: once, however often
the word lists the row.
"""

from typing import Any, NamedTuple

import numpy as np

from spark_embed.kernels.hot_rows import HotRows, add_gains, address_of, take_copies
from spark_embed.kernels.jit import inlined, kernel
from spark_embed.kernels.objective import Objective, extra_range
from spark_embed.kernels.random import HALF, below, draw, from_alias
from spark_embed.kernels.simd import LANES, STEP, WIDE, load_wide, total
from spark_embed.kernels.tile import (
    GROUP,
    SIGNS,
    copy_row,
    group_at,
    pool_rows,
    prefetch_row,
    score,
    spread_gain,
    update,
)

LONGEST_LINE = 1000
BATCH = 2 * LONGEST_LINE
STEPS_AHEAD = 2
ROWS_AHEAD = 24
NOISE_USES = 4  # how many windows each drawn negative serves


class _Batch(NamedTuple):
    """The kept tokens of some whole lines, with all their random choices made."""

    words: np.ndarray
    first: np.ndarray  # the window around each token, as positions [first, last]
    last: np.ndarray
    outputs: np.ndarray  # addresses: per token, the centre's row, the negatives' and padding
    output_paces: np.ndarray
    inputs: np.ndarray  # addresses: the input rows of all tokens, in order
    input_paces: np.ndarray
    input_starts: np.ndarray


class _Rows(NamedTuple):
    """Where a thread finds the rows that it trains."""

    model: np.ndarray
    hot: HotRows
    copies: Any  # the address of its copies of the hot rows


@inlined
def _subsample(tokens: np.ndarray, at: int, objective: Objective, seed: int, batch: _Batch) -> tuple[int, int]:
    """Fills the batch's words and windows from tokens[at:]. Returns their number and where to go on."""
    size = 0
    while at < len(tokens) and size <= BATCH - LONGEST_LINE:
        line_start, stop = size, min(at + LONGEST_LINE, len(tokens))
        while at < stop and tokens[at] >= 0:
            word, bits = tokens[at], draw(seed, at)
            batch.words[size] = word
            batch.last[size] = 1 + below(bits << HALF, objective.window)
            size += bits >> HALF <= objective.keep[min(word, len(objective.keep) - 1)]
            at += 1
        at += at < stop
        if size - line_start == 1:  # a lone word has no context
            size = line_start
        for position in range(line_start, size):
            radius = batch.last[position]
            batch.first[position] = max(position - radius, line_start)
            batch.last[position] = min(position + radius * objective.two_sided, size - 1)
    return size, at


@inlined
def _choose_outputs(
    rows: _Rows, objective: Objective, seed: int, batch: _Batch, size: int, zeros: int, slopes: np.ndarray
) -> tuple[int, int]:
    """Draws the negatives. Returns the number of predictions and of scores."""
    padded = len(batch.outputs) // (BATCH + STEPS_AHEAD)
    # A noise word serves again once the window has moved on, while its row is still in this core's cache.
    slots, lag = size * padded, (3 * objective.window + 1) * padded
    for first in range(0, slots, NOISE_USES * lag):
        for drawn in range(first, min(first + lag, slots)):
            noise_word = from_alias(objective.noise, draw(seed, drawn))
            for place in range(drawn, min(first + NOISE_USES * lag, slots), lag):
                batch.outputs[np.uint64(place)] = noise_word
    predictions = scores = 0
    # A row's σ average 1 / (1 + negatives), and σ(1 - σ) is concave: its tangent there bounds the row's sum.
    of_noise = 1 / (1 + objective.negatives) ** 2
    of_centre = objective.negatives**2 * of_noise
    for position in range(size):
        centre = np.int64(batch.words[position])
        inputs = batch.last[position] - batch.first[position]
        inputs = min(inputs, 1) if objective.pooled else inputs
        predictions += inputs
        for index in range(padded):
            slot = np.uint64(position * padded + index)
            word = batch.outputs[slot] if index else centre
            if index > objective.negatives or (index and word == centre):
                batch.outputs[slot], batch.output_paces[slot] = zeros, 0
            else:
                batch.outputs[slot] = address_of(word, rows.model, rows.hot, rows.copies)
                slope = inputs * (of_noise if index else of_centre)
                batch.output_paces[slot] = _note(word, slope, np.float32(1), objective.paces, slopes)
                scores += inputs
    return predictions, scores


@inlined
def _note(row: int, slope: float, gain: np.float32, paces: np.ndarray, slopes: np.ndarray) -> np.float32:
    """Returns a row's pace, and adds to its slopes at that pace."""
    pace = gain * paces[np.uint64(row)] if len(paces) else gain
    if len(slopes):
        slopes[np.uint64(row)] += pace * np.float32(slope)
    return pace


@inlined
def _list_inputs(rows: _Rows, objective: Objective, batch: _Batch, size: int, slopes: np.ndarray) -> None:
    windows = (objective.window + 1) * (1 + objective.two_sided) / 2  # that a word is in, on average
    slope = windows * objective.negatives / (1 + objective.negatives)
    count = 0
    for position in range(size):
        word = batch.words[position]
        start, stop = extra_range(objective, word)
        gain, previous = objective.gains[word] if len(objective.gains) else np.float32(1), -1
        for index in range(start - 1, stop):
            row = len(objective.noise) + word if index < start else objective.extra_rows[index]
            batch.inputs[count] = address_of(row, rows.model, rows.hot, rows.copies)
            batch.input_paces[count] = _note(row, slope, gain * np.float32(row != previous), objective.paces, slopes)
            count, previous = count + 1, row
        batch.input_starts[position + 1] = count


@inlined
def _enter(batch: _Batch, position: int, slot: int, origin: int, span: int) -> None:
    start, stop = batch.input_starts[position], batch.input_starts[position + 1]
    pool_rows(slot, origin, batch.inputs, start, stop, span)
    for index in range(start, stop):
        prefetch_row(batch.inputs[index + ROWS_AHEAD], span)


@inlined
def _leave(batch: _Batch, position: int, slot: int, origin: int, span: int) -> None:
    start, stop = batch.input_starts[position], batch.input_starts[position + 1]
    spread_gain(slot, origin, batch.inputs, batch.input_paces, start, stop, span)


@inlined
def _step(
    sources: np.ndarray,
    targets: np.ndarray,
    count: int,
    batch: _Batch,
    position: int,
    span: int,
    rate: float,
    gradients: np.ndarray,
) -> Any:
    groups = len(gradients)
    start, signs = position * groups * GROUP, np.int64(SIGNS.ctypes.data)
    excess = load_wide(signs, 0) * 0.0
    for group in range(groups):
        outputs = group_at(batch.outputs, start + group * GROUP)
        place = np.int64(gradients.ctypes.data) + group * gradients.strides[0]
        excess = excess + score(sources, count, outputs, span, signs + min(group, 1) * 4 * WIDE, rate, place)
    for group in range(groups):
        at = start + group * GROUP
        prefetch_row(group_at(batch.outputs, at + STEPS_AHEAD * groups * GROUP), span)
        place = np.int64(gradients.ctypes.data) + group * gradients.strides[0]
        update(sources, targets, count, group_at(batch.outputs, at), group_at(batch.output_paces, at), span, place)
    return excess


@inlined
def _train_batch(
    model: np.ndarray,
    objective: Objective,
    batch: _Batch,
    size: int,
    rate: float,
    scratch: int,
    ring: int,
    addresses: np.ndarray,
    ones: np.ndarray,
    gradients: np.ndarray,
) -> float:
    """`scratch` holds a row of zeros, then `ring` rows each of slots, their origins and spare copies."""
    window, stride = objective.window, model.strides[0]
    span = (objective.dim + LANES - 1) // LANES * STEP
    slots, third = scratch + stride, ring * stride
    spare = slots + 2 * third
    context, copies, means = addresses[0], addresses[1], addresses[2]
    excess = load_wide(scratch, 0)
    for position in range(-window, size + window):
        if position + window < size:
            slot = slots + ((position + window) & (ring - 1)) * stride
            _enter(batch, position + window, slot, slot + third, span)
        if 0 <= position < size and batch.first[position] < batch.last[position]:
            first = batch.first[position]
            count = batch.last[position] - first
            for index in range(count):
                context[index] = slots + ((first + index + (first + index >= position)) & (ring - 1)) * stride
            if objective.pooled:
                means[0], copies[0] = spare + stride, spare
                pool_rows(spare + stride, spare, context, 0, count, span)
                excess = excess + _step(copies, means, 1, batch, position, span, rate, gradients)
                spread_gain(spare + stride, spare, context, ones, 0, count, span)
            else:
                sources = context
                if len(gradients) > 1:  # later groups must see the inputs as they were
                    for index in range(count):
                        copies[index] = spare + index * stride
                        copy_row(copies[index], context[index], span)
                    sources = copies
                excess = excess + _step(sources, context, count, batch, position, span, rate, gradients)
        if position >= window:
            slot = slots + ((position - window) & (ring - 1)) * stride
            _leave(batch, position - window, slot, slot + third, span)
    return total(excess)


@kernel
def train(
    model: np.ndarray,
    tokens: np.ndarray,
    objective: Objective,
    first_rate: float,
    last_rate: float,
    seed: int,
    slopes: np.ndarray,
    hot: HotRows,
) -> tuple[float, int]:
    """Trains `model` (from `aligned_rows`) in place on int32 `tokens`, where a negative id ends a line.

    Adds to float32 `slopes`, unless that is empty, a bound on the sum of σ(1 - σ) over each row's scores.
    Returns the summed loss and the number of predictions it is summed over.
    """
    ring = 4
    while ring <= 2 * objective.window:
        ring *= 2
    stride, scratch_rows = model.strides[0], 1 + 3 * ring
    memory = np.empty((scratch_rows + 2 * len(hot.rows)) * model.shape[1] + WIDE, np.float32)
    memory[: scratch_rows * model.shape[1] + WIDE] = 0
    scratch = (np.int64(memory.ctypes.data) + 4 * WIDE - 1) & -(4 * WIDE)
    rows = _Rows(model, hot, scratch + scratch_rows * stride)
    hot_addresses = np.int64(model.ctypes.data) + hot.rows * stride
    take_copies(hot_addresses, rows.copies, stride)
    groups = objective.negatives // GROUP + 1
    outputs = (BATCH + STEPS_AHEAD) * groups * GROUP
    batch = _Batch(
        np.zeros(BATCH + 1, np.int32),
        np.zeros(BATCH + 1, np.int64),
        np.zeros(BATCH + 1, np.int64),
        np.zeros(outputs, np.int64),
        np.zeros(outputs, np.float32),
        np.zeros(0, np.int64),
        np.zeros(0, np.float32),
        np.zeros(BATCH + 1, np.int64),
    )
    addresses, ones = np.zeros((3, ring), np.int64), np.ones(ring, np.float32)
    gradients = np.zeros((groups, ring // 2 * WIDE), np.float32)
    loss, predictions, at = 0.0, 0, 0
    while at < len(tokens):
        start = at
        size, at = _subsample(tokens, at, objective, seed, batch)
        rate = np.float32(first_rate + (last_rate - first_rate) * (start + at) / (2 * len(tokens)))
        listed = size + ROWS_AHEAD
        for word in batch.words[:size]:
            first_extra, end = extra_range(objective, word)
            listed += end - first_extra
        if listed > len(batch.inputs):
            inputs = np.zeros(2 * listed, np.int64), np.zeros(2 * listed, np.float32)
            batch = _Batch(*batch[:5], *inputs, batch.input_starts)
        made, scores = _choose_outputs(rows, objective, np.int64(draw(~seed, at)), batch, size, scratch, slopes)
        _list_inputs(rows, objective, batch, size, slopes)
        excess = _train_batch(model, objective, batch, size, rate, scratch, ring, addresses, ones, gradients)
        loss += (np.float64(excess) + scores) * np.log(2)
        predictions += made
    add_gains(hot_addresses, hot.weights, rows.copies, stride)
    # Reading the scratch here keeps it alive: above, it is known only by address.
    return loss + memory[0], predictions
