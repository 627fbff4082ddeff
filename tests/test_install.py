"""The project as pip installs it, away from the checkout. Dependencies come from this environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from spark_embed import Store

CHECKOUT = Path(__file__).resolve().parents[1]
OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")

# A tokenizer runs on the workers, so it can report which copy of the package they imported.
WITNESS = """
import spark_embed

@spark_embed.custom_tokenizer
def split(line):
    return [*line.split(), spark_embed.__file__]
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *OFFLINE], check=True)


def wheel(folder):
    pip("wheel", CHECKOUT, "--wheel-dir", folder)
    (built,) = folder.glob("*.whl")
    return built


def repository(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a Git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    target = tmp_path / "installed"
    pip("install", source(tmp_path), "--target", target)
    (target / "witness.py").write_text(WITNESS)
    (tmp_path / "corpus.txt").write_text("the cat sat on the mat\n" * 50)
    command = ["run", "corpus.txt", "--out", "store", "--tokenizer", "witness:split", "--keep-case", "--dim", "8"]
    subprocess.run(
        [sys.executable, target / "bin/spark-embed", *command, "--epochs", "1", "--master", "local[1]"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(target)},
        check=True,
    )
    words = Store(tmp_path / "store").read("vectors/sgns")["word"].to_pylist()
    assert set(words) == {"the", "cat", "sat", "on", "mat", str(target / "spark_embed/__init__.py")}
