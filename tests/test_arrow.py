import numpy as np
import pyarrow as pa
import pytest

from spark_embed.base.arrow import to_numpy


@pytest.mark.parametrize("chunks", [[], [[]], [[1, 2]], [[1], [], [2, 3]]])
def test_any_column_of_numbers_becomes_a_read_only_array(chunks):
    numbers = to_numpy(pa.chunked_array(chunks, pa.int32()))
    assert numbers.tolist() == [number for chunk in chunks for number in chunk]
    assert (numbers.dtype, numbers.flags.writeable) == (np.int32, False)
