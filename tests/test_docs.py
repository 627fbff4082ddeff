"""The manual's examples."""

import re
import shlex
from pathlib import Path

import duckdb
import pytest

from spark_embed.cli import main as cli
from tests.corpora import command, topic_lines, write_shards

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("spark-embed ")]


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shards(tmp_path / "corpus", topic_lines(400), ["the king and the queen"] * 50)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for arguments in commands(page):
        assert callable(cli.parse(arguments).command)


def test_the_commands_of_a_first_day(corpus):
    for page in ("README.md", "docs/migrating.md", "docs/models.md", "docs/refresh.md"):
        for arguments in commands(page):
            done = command(*arguments)
            assert done.returncode == 0, done.stderr
    (query,) = blocks("docs/refresh.md", "sql")
    nearest = duckdb.connect().execute(Path("store/views.sql").read_text()).sql(query).fetchall()
    assert len(nearest) == 5


def test_the_python_page(corpus, spark, capsys):
    exec("\n".join(blocks("docs/python.md", "python")), {"spark": spark})
    assert "published 1" in capsys.readouterr().out
