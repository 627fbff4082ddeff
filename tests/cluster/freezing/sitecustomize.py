"""With this folder on the executors' PYTHONPATH, the first of several workers in a round stops with its rows loaded.

A share trains for a millisecond, so a test cannot count on catching one from outside.
"""

import os
import signal
import sys


def freeze_once(code, _):
    if code.co_qualname != "RoundWork._objective":
        return sys.monitoring.DISABLE
    if sys._getframe(1).f_locals["self"].round.shares > 1:
        try:
            os.symlink(str(os.getpid()), os.environ["FROZEN_WORKER_LINK"])
        except FileExistsError:
            return sys.monitoring.DISABLE
        os.kill(os.getpid(), signal.SIGSTOP)


sys.monitoring.use_tool_id(sys.monitoring.DEBUGGER_ID, "freezing")
sys.monitoring.register_callback(sys.monitoring.DEBUGGER_ID, sys.monitoring.events.PY_START, freeze_once)
sys.monitoring.set_events(sys.monitoring.DEBUGGER_ID, sys.monitoring.events.PY_START)
