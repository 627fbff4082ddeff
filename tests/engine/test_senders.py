"""What a task holds while it sends blocks."""

import weakref

import numpy as np
import pytest

from spark_embed.engine.operations import emitted, parcels

BLOCKS = 10


@pytest.mark.parametrize("threads", [1, 3])
def test_a_block_is_let_go_once_it_is_sent(threads):
    alive = weakref.WeakValueDictionary()

    def emit(sender):
        for place in range(BLOCKS):
            alive[sender, place] = values = np.zeros(1)
            yield 0, {"values": values}

    sent = []
    for _, (sender, place, block) in parcels(1, emitted(emit, threads, enumerate(range(8)))):
        if block:
            assert not any(each in alive for each in sent)
            assert threads > 1 or len(alive) == 1
            sent.append((sender, place))
    assert len(sent) == 8 * BLOCKS
