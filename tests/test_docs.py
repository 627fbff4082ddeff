"""The manual's examples."""

import re
import shlex
from pathlib import Path

import duckdb
import pytest

from spark_embed import __version__
from spark_embed.cli import main as cli
from tests.corpora import command, topic_lines, write_shards
from tests.events.logs import saved, walks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The arguments of each `spark-embed` on a page. A submitted job counts as the verb of its name."""
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    lines = re.sub(r"^spark-submit .*jobs/(\w+)\.py", r"spark-embed \1", text, flags=re.MULTILINE).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("spark-embed ")]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shards(tmp_path / "corpus", topic_lines(400), ["the king and the queen"] * 50)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
    for arguments in commands(page):
        assert callable(cli.parse(arguments).command)


def test_the_changelog_begins_with_this_release():
    assert (ROOT / "CHANGELOG.md").read_text().startswith(f"# Changelog\n\n## {__version__}\n")


def test_the_commands_of_a_first_day(corpus):
    for page in ("README.md", "docs/migrating.md", "docs/models.md", "docs/refresh.md"):
        for arguments in commands(page):
            done = command(*arguments)
            assert done.returncode == 0, done.stderr
    (query,) = blocks("docs/refresh.md", "sql")
    nearest = duckdb.connect().execute(Path("store/views.sql").read_text()).sql(query).fetchall()
    assert len(nearest) == 5


def test_the_python_page(corpus, spark, engine, tmp_path, capsys):
    *of_text, of_events = blocks("docs/python.md", "python")
    exec("\n".join(of_text), names := {"spark": spark})
    assert "published 1" in capsys.readouterr().out
    saved(tmp_path / "log/day-1.csv", walks(100))
    saved(tmp_path / "later/day-2.csv", walks(20, seed=1, first=100))
    exec(of_events.replace('"10m"', '"1s"'), names | {"spark": engine})
    assert "the commonest items" in capsys.readouterr().out
    assert "[models.sgns]" in Path("best.toml").read_text()
