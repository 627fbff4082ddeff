import ast
from collections import Counter
from pathlib import Path

import pytest

import spark_embed

ROOT = Path(spark_embed.__file__).parent
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in sorted(ROOT.rglob("*.py"))}
LAYERS = [
    *("base", "kernels", "text", "store", "vectors", "wordnet", "report"),
    *("engine", "steps", "train", "embedding", "pipeline"),
    "vectors.exchange.importing",  # it publishes, and the manual shows this path
    *("api", "ml", "cli", "__main__", "__init__"),
]
KNOW_SPARK = (
    "engine",
    "embedding.frames",
    "pipeline.catalog",
    "ml",
)  # the last three take a caller's DataFrames or session


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def level(module):
    return max(place for place, layer in enumerate(LAYERS) if is_within(module, layer))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("module", MODULES)
def test_imports_run_one_way(module):
    own_level = level(module)
    for name in imports(MODULES[module]):
        if is_within(name, "spark_embed") and name != "spark_embed.__version__":
            assert level(name.removeprefix("spark_embed.")) <= own_level, name
        assert not is_within(name, "pyspark") or any(is_within(module, each) for each in KNOW_SPARK), name


def test_no_two_modules_share_a_name():
    names = Counter(path.name for path in MODULES.values() if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []
