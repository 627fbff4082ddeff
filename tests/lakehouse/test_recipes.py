"""The manual's recipes for vector databases."""

import getpass
import os
import shutil
import subprocess
import tempfile

import pytest

import spark_embed
from tests.corpora import topic_lines, write_shards
from tests.test_docs import ROOT, blocks

PGVECTOR, FAISS = blocks("docs/lakehouse.md", "python")


@pytest.fixture
def nearest(run, store, tmp_path, monkeypatch):
    """Our own answer, from a store in the working folder."""
    monkeypatch.chdir(tmp_path)
    run(write_shards(tmp_path / "corpus", [line.replace("cat1 ", "king ") for line in topic_lines(400)]))
    return [near.word for near in spark_embed.WordVectors.of(store).similar("king", 5)]


@pytest.fixture
def postgresql(monkeypatch):
    programs = ROOT / ".tools/postgresql/bin"
    if not programs.exists():
        pytest.skip("needs `scripts/install-servers postgresql`")
    user = "nobody" if os.geteuid() == 0 else getpass.getuser()  # PostgreSQL does not run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run([programs / program, "-D", f"{folder}/data", *arguments], check=True, user=user, cwd=folder)

        try:
            call("initdb", "--no-sync", "--username=postgres", "--encoding=UTF8")
        except PermissionError:
            pytest.skip(f"the user {user} may not enter {programs}")
        call("pg_ctl", "start", "--log", "log", "-o", f"-c listen_addresses= -k {folder} -F")
        for name, value in {"PGHOST": folder, "PGUSER": "postgres", "PGDATABASE": "postgres"}.items():
            monkeypatch.setenv(name, value)
        for name in ("PGHOSTADDR", "PGSERVICE"):  # they would lead to another server
            monkeypatch.delenv(name, raising=False)
        yield
        call("pg_ctl", "stop", "--mode=immediate")


def test_pgvector(postgresql, nearest, store):
    psycopg, _ = pytest.importorskip("psycopg"), pytest.importorskip("pgvector")
    for _ in range(2):  # the second time replaces the table
        exec(PGVECTOR, {})
    (query,) = blocks("docs/lakehouse.md", "sql")
    with psycopg.connect() as database:
        assert [word for (word,) in database.execute(query)] == nearest
        assert database.execute("SELECT count(*) FROM words").fetchone() == (spark_embed.Store(store).vocabulary.words,)


def test_faiss(nearest):
    pytest.importorskip("faiss")
    exec(FAISS, names := {})
    assert names["nearest"] == nearest
