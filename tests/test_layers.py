import re
from pathlib import Path

import spark_embed

LAYERS = ["kernels", "text", "store", "vectors", "wordnet", "report", "engine", "steps", "train", "pipeline"]


def test_imports_run_one_way():
    order = [*LAYERS, "api", "ml", "cli"]
    for level, layer in enumerate(LAYERS):
        for path in (Path(spark_embed.__file__).parent / layer).rglob("*.py"):
            imported = set(re.findall(r"from spark_embed\.(\w+)", path.read_text()))
            assert imported.isdisjoint(order[level + 1 :]), path
