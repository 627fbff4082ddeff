"""gensim, which has no build for our Python. It runs in an older one, and its objects are used from here by proxy.

Run as a program, this file is the other end.
"""

import atexit
import functools
import importlib
import operator
import pickle
import subprocess
import sys
from pathlib import Path

GENSIM_PYTHON = Path(__file__).parents[1] / ".tools/gensim/bin/python"


def _send(value, pipe, number_of):
    pickler = type("Sender", (pickle.Pickler,), {"persistent_id": staticmethod(number_of)})
    pickler(pipe).dump(value)
    pipe.flush()


def _receive(pipe, object_of):
    return type("Receiver", (pickle.Unpickler,), {"persistent_load": staticmethod(object_of)})(pipe).load()


@functools.cache
def _server():
    if not GENSIM_PYTHON.exists():
        import pytest

        pytest.skip("needs `scripts/install-servers gensim`")
    server = subprocess.Popen([GENSIM_PYTHON, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(server.terminate)
    return server


def _ask(function, *arguments, **options):
    _send((function, arguments, options), _server().stdin, lambda each: each.number if type(each) is Proxy else None)
    if isinstance(answer := _receive(_server().stdout, Proxy), Exception):
        raise answer
    return answer


class Proxy:
    """Of a module, a function or an object of gensim. Arrays and plain values are copied instead."""

    def __init__(self, number):
        vars(self)["number"] = number

    def __getattr__(self, name):
        return _ask(getattr, self, name)

    def __setattr__(self, name, value):
        _ask(setattr, self, name, value)

    def __getitem__(self, key):
        return _ask(operator.getitem, self, key)

    def __call__(self, *arguments, **options):
        return _ask(self, *arguments, **options)


def gensim_models():
    return _ask(importlib.import_module, "gensim.models")


def _serve():
    kept = []

    def number_of(value):
        if isinstance(value, type(sys)) or str(getattr(value, "__module__", "")).startswith("gensim"):
            kept.append(value)
            return len(kept) - 1
        return None

    while sys.stdin.buffer.peek(1):
        function, arguments, options = _receive(sys.stdin.buffer, kept.__getitem__)
        try:
            answer = function(*arguments, **options)
        except Exception as error:
            answer = error
        _send(answer, sys.stdout.buffer, number_of)


if __name__ == "__main__":
    _serve()
