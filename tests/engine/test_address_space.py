import subprocess
import sys

ROOM_BEFORE_AND_AFTER = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
from spark_embed.engine.executors import _memory
before = _memory()[1]
import numpy, pyarrow
from spark_embed.kernels.streams import tally
pyarrow.allocate_buffer(1), tally(numpy.zeros(1, numpy.int32), 1)
print(before, _memory()[1])
"""


def test_a_new_python_worker_does_not_count_its_libraries_space_as_free():
    before, after = map(int, subprocess.check_output([sys.executable, "-c", ROOM_BEFORE_AND_AFTER]).split())
    assert before - after < 50 << 20
