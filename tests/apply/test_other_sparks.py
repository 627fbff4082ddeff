import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from spark_embed import WordVectors


def check(python, kind, store, tmp_path):
    # The session of the other tests must not leak into this one.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "SPARK_HOME"))}
    command = [python, Path(__file__).with_name("elsewhere.py"), kind, store.root, tmp_path / "model"]
    env["PYSPARK_PYTHON"] = python
    done = subprocess.run(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, check=True, timeout=300)
    found, cat = json.loads(done.stdout.splitlines()[-1]), WordVectors.of(store).vector("cat").tolist()
    assert (found["documents"], found["word"]) == ([[1, cat], [2, None]], cat)
    np.testing.assert_allclose(found["features"], [np.mean(found["vectors"], axis=0), [0, 0]], atol=1e-6)
    return found


def test_over_spark_connect(store, tmp_path):
    assert "connect" in check(sys.executable, "remote", store, tmp_path)["module"]


def test_on_spark_3_5(store, tmp_path):
    if not (python := os.environ.get("SPARK_EMBED_SPARK35_PYTHON")):
        pytest.skip("SPARK_EMBED_SPARK35_PYTHON does not name a Python with PySpark 3.5")
    assert check(python, "master", store, tmp_path)["version"].startswith("3.5.")
