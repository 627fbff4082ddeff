"""Locations, listing and removal on a local disk and over HTTP."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pyarrow.parquet as pq
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store
from spark_embed.base import files
from spark_embed.base.redaction import without_secrets
from spark_embed.cli.main import main
from spark_embed.embedding.folders import embed_files


@pytest.fixture(autouse=True)
def own_settings():
    with mock.patch.dict(files.client_settings, clear=True):
        yield


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("file:/x/y", "/x/y"),
        ("file:///x/", "/x"),
        ("FILE://localhost/x", "/x"),
        ("hdfs:/x", "hdfs:///x"),
        ("hdfs://namenode:8020/x/", "hdfs://namenode:8020/x"),
        ("/data/at:/x", "/data/at:/x"),
        ("S3://bucket/day=0?/a@b", "s3://bucket/day=0?/a@b"),
        ("abfss://container@account.example/x", "abfss://container@account.example/x"),
        ("https://TOKEN@example.com/a.txt", "https://redacted@example.com/a.txt"),
        ("https://example.com/b c.gz?sig=a/b c", "https://redacted@example.com/b c.gz"),
    ],
)
def test_a_location_has_one_form(given, meant):
    assert files.absolute(given) == files.absolute(meant) == meant


@pytest.mark.parametrize(
    "given",
    [
        "dbfs:/x",
        "s3:/bucket/x",
        "file://elsewhere/x",
        "s3://SECRET@bucket/x",
        "https://user:SECRET@example.com/x",
        "abfss://container@account.example/x?sv=1&sig=SECRET",
        "simplecache::https://example.com/x?sig=SECRET",
    ],
)
def test_a_location_that_would_be_misread_or_leak_is_refused(given):
    with pytest.raises(SparkEmbedError) as refusal:
        files.absolute(given)
    assert "SECRET" not in str(refusal.value)


def test_messages_lose_only_their_secrets():
    message = "403, url='http://h/a?sig=S%2F&b=1'; ftp://u:S@h/x, s3://b/0?.txt and http://h/b?S; why?"
    assert without_secrets(message) == "403, url='http://h/a'; ftp://h/x, s3://b/0?.txt and http://h/b; why?"


def test_sizes_and_removal(tmp_path):
    for name in ("a", "[b]/c", "[b]/d/e", "b/c", "kept/f"):
        files.write(f"{tmp_path}/{name}", name.encode())
    assert files.sizes(f"{tmp_path}/[b]") == {"c": 5, "d/e": 7}
    assert files.sizes(f"{tmp_path}/absent") == {}
    os.symlink(tmp_path / "kept", tmp_path / "link")
    files.remove_all(f"{tmp_path}/{name}" for name in ("a", "[b]", "link", "absent"))
    assert files.sizes(str(tmp_path)) == {"b/c": 3, "kept/f": 6}


class Signed(BaseHTTPRequestHandler):
    """Serves a text for each of two queries, and nothing else."""

    def answer(self):
        word = {"/a.txt?sig=SECRET1": b"tea ", "/a.txt?sig=SECRET2": b"coffee "}.get(self.path)
        body = (word + b"and milk\n") * 20 if word else b""
        self.send_response_only(200 if word else 403)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_GET = do_HEAD = answer


@pytest.fixture
def signed():
    with ThreadingHTTPServer(("127.0.0.1", 0), Signed) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a.txt?sig=SECRET"
        server.shutdown()


def test_a_signed_url_is_read_but_neither_stored_nor_shown(spark, signed, tmp_path, capfd):
    inputs, store, embedded = [f"{signed}1", f"{signed}2"], tmp_path / "store", tmp_path / "embedded"
    record = spark_embed.run(inputs, store, spark=spark, tables="tfidf", dim=4, epochs=1, sample=0)
    assert set(Store(store).read("vocabulary")["word"].to_pylist()) == {"tea", "coffee", "and", "milk"}
    embed_files(inputs, store, embedded, spark=spark)
    assert main(["count", f"{signed}3", "--out", str(tmp_path / "other")]) == 1
    assert "SECRET" not in repr((record, capfd.readouterr()))

    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in written if b"SECRET" in path.read_bytes()]
    tables = repr([pq.read_table(path).to_pydict() for path in written if path.suffix == ".parquet"])
    assert "/a.txt" in tables and "SECRET" not in tables
