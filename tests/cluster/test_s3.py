"""Input and store on a real S3 server, SeaweedFS."""

import itertools
import os
import re

import numpy as np
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store
from spark_embed.base import files
from spark_embed.store.arrays import read_part, write_parts
from tests.cluster.proxy import Proxy
from tests.cluster.support import (
    METHODS,
    SMALL,
    assert_finds_topics,
    command,
    flags,
    free_ports,
    text,
    vectors,
    wait_for,
)


@pytest.fixture
def proxy(s3, seaweed, monkeypatch):
    with Proxy(seaweed) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def shards(s3):
    for number in range(2):
        files.write(f"{s3}/corpus/{number}.txt", text(number).encode())
    return f"{s3}/corpus"


def everything(folder):
    fs, path = files.locate(folder)
    return {key: fs.cat_file(key) for key in fs.find(path)}


def has_keys(content):
    return any(os.environ[name].encode() in content for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))


def test_run_query_refresh_and_prune(spark, engine, s3, shards, tmp_path):
    store = f"{s3}/store [1]".replace("s3:", "s3a:")
    files.write(f"{shards}/empty.txt", b"")
    spark_embed.run(shards, store, spark=spark, method=METHODS, **SMALL | {"epochs": 3})
    for method in METHODS:
        assert_finds_topics(store, method)
    assert re.search(r"\bbw\d+", command(tmp_path, "similar", store, "bw1", "--method", "fasttext").finish())
    assert spark_embed.run(shards, store, spark=engine).outcome == "unchanged"

    files.write(f"{shards}/2.txt", text(2, 200).replace("aw1 ", "anew ").encode())
    first = Store(store).folder("vectors/sgns")
    record = spark_embed.run(shards, store, spark=engine, drop=METHODS[1:])
    assert (record.version, record.plan["corpus"]) == (2, "1 shard(s) added")
    assert Store(store).vectors("sgns").training.warm
    assert "anew" in Store(store).read("vocabulary")["word"].to_pylist()
    assert not any(map(has_keys, everything(store).values()))

    assert any(everything(first).values())
    command(tmp_path, "prune", store, "--keep-versions", 1, "--keep-days", 0).finish()
    assert not any(everything(first).values())  # SeaweedFS shows an emptied folder for a while
    assert_finds_topics(store, "sgns")


def test_resume_and_second_run_through_a_flaky_server(engine, s3, shards, proxy, rounds, unbroken, tmp_path):
    store = f"{s3}/store"
    with command(tmp_path, "run", shards, "--out", store, *flags(workers=2, **rounds)) as first:
        wait_for(lambda: "round 2," in first.output, first)
        with pytest.raises(SparkEmbedError, match="another run is writing"):
            spark_embed.run(shards, store, spark=engine, workers=2, **rounds)
    assert not has_keys(first.output.encode())

    count, faults = itertools.count(), itertools.cycle([503, "drop", 500, "lose answer", "cut answer"])
    proxy.fault = lambda request: None if next(count) % 60 else next(faults)
    record = spark_embed.run(shards, store, spark=engine, workers=2, **rounds)
    assert len(set(proxy.faults)) == 5
    assert "corpus" not in record.plan
    assert vectors(store).tobytes() == vectors(unbroken).tobytes()


@pytest.mark.parametrize("fault", ["lose answer", "drop", 500, 409])
def test_a_repeated_create_neither_fails_wrongly_nor_wins_twice(s3, proxy, fault):
    proxy.once("PUT", fault)
    files.write(f"{s3}/manifest", b"same", exclusive=True)
    proxy.once("PUT", fault)
    with pytest.raises(FileExistsError):
        files.write(f"{s3}/manifest", b"same", exclusive=True)
    assert proxy.faults == [fault, fault]


@pytest.mark.parametrize("fault", [503, 500, "drop", "cut answer"])
def test_reads_are_retried(s3, proxy, fault):
    files.write(f"{s3}/file", content := os.urandom(100_000))
    proxy.once("GET", fault)
    assert files.read(f"{s3}/file", 10, 90_000) == content[10:90_000]
    proxy.once("GET", fault)
    with files.reading(f"{s3}/file") as file:
        assert file.read() == content
    proxy.once("GET", fault)
    assert files.names(s3) == ["file"]
    assert proxy.faults == [fault] * 3


def test_a_server_that_ignores_the_condition_is_refused(engine, s3, corpus, proxy):
    def overwrite(request):
        # The header is signed, so the server's indifference is played by deleting what is in the way.
        if request.command == "PUT" and files.TEMPORARY_PREFIX in request.path:
            files.remove(f"s3:/{request.path}")

    proxy.fault = overwrite
    with pytest.raises(SparkEmbedError, match="ignores If-None-Match"):
        spark_embed.count(corpus, s3, spark=engine)


def test_many_files_are_removed_in_a_few_requests(s3, proxy):
    doomed = [f"{s3}/[a]/{number}" for number in range(30)]
    for url in [*doomed, f"{s3}/[a]/folder/deep/file", f"{s3}/[a]/folder2", f"{s3}/a/0"]:
        files.write(url, b"abc")
    proxy.requests.clear()
    files.remove_all([*doomed, f"{s3}/[a]/folder"])
    assert len(proxy.requests) == 3
    files.remove_all([f"{s3}/absent"])
    assert files.sizes(s3) == {"[a]/folder2": 3, "a/0": 3}
    assert files.sizes(f"{s3}/absent") == files.sizes(f"{s3}/a/0") == {}


def test_a_key_that_a_bulk_delete_keeps_is_an_error(s3, proxy):
    files.write(f"{s3}/folder/private", b"text")
    proxy.once("POST", b"<DeleteResult><Error><Key>private</Key><Code>AccessDenied</Code></Error></DeleteResult>")
    with pytest.raises(SparkEmbedError, match=r"did not delete s3://bucket/private \(AccessDenied\)"):
        files.remove(f"{s3}/folder")


def test_the_requester_pays_for_every_request(s3, proxy):
    files.client_settings["s3"] = {"fs.s3a.requester.pays.enabled": "true"}
    files.write(f"{s3}/a", b"text")
    files.write(f"{s3}/b", b"text", exclusive=True)
    assert files.read(f"{s3}/a") == b"text"
    files.remove(s3)
    paid = {(method, headers["x-amz-request-payer"]) for method, _, headers in proxy.requests}
    assert paid == {(method, "requester") for method in ("PUT", "GET", "POST")}


def test_one_part_is_read_without_its_neighbours(s3, proxy):
    write_parts(f"{s3}/parts.arrow", ({"values": np.full(50_000, number, np.int32)} for number in range(40)))
    assert (read_part(f"{s3}/parts.arrow", 3)["values"] == 3).all()
    assert 200_000 < proxy.bytes_sent < 300_000
    proxy.requests.clear()
    assert (read_part(f"{s3}/parts.arrow", 4)["values"] == 4).all()
    assert len(proxy.requests) == 1


def test_a_failed_write_leaves_nothing(s3):
    with pytest.raises(ZeroDivisionError), files.writing(f"{s3}/half") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert not files.exists(f"{s3}/half")
    files.write(f"{s3}/empty", b"")
    assert files.read(f"{s3}/empty") == b""


@pytest.mark.parametrize(
    ("bucket", "environment", "message"),
    [
        ("absent", {}, "has no bucket s3://absent"),
        ("bucket", {"AWS_SECRET_ACCESS_KEY": "dummy-wrong"}, "denies access to s3://bucket"),
        ("bucket", {"AWS_ACCESS_KEY_ID": "dummy-wrong"}, "denies access to s3://bucket"),
        ("bucket", {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "no credentials for s3://bucket"),
        ("dummy-key:dummy/secret@bucket", {}, "holds a password"),
    ],
)
def test_failures_are_one_line(s3, corpus, tmp_path, bucket, environment, message):
    (line,) = command(tmp_path, "run", corpus, "--out", f"s3://{bucket}/store", **environment).finish(1).splitlines()
    assert message in line
    assert "dummy" not in line


def test_no_server_and_a_broken_server_are_one_line(s3, proxy, tmp_path):
    nowhere = f"http://127.0.0.1:{free_ports(1)[0]}"
    proxy.fault = lambda request: 503
    for endpoint, message in ((nowhere, f"cannot reach {nowhere}"), (proxy.url, "answers 503")):
        run = command(tmp_path, "run", s3, "--out", tmp_path / "out", AWS_ENDPOINT_URL=endpoint, AWS_MAX_ATTEMPTS=1)
        (line,) = run.finish(1).splitlines()
        assert message in line


def test_our_command_follows_spark_defaults_and_core_site(s3, shards, proxy, tmp_path):
    (tmp_path / "core-site.xml").write_text(
        "<configuration><property><name>fs.s3a.endpoint.region</name><value>eu-west-3</value></property>"
        "<property><name>fs.s3a.endpoint</name><value>http://127.0.0.1:1</value></property></configuration>"
    )
    (tmp_path / "spark-defaults.conf").write_text(
        f"# S3\nspark.hadoop.fs.s3a.bucket.bucket.endpoint  {proxy.url}\n"
        "spark.hadoop.fs.s3a.path.style.access=true\n"
        f"spark.hadoop.fs.s3a.access.key {os.environ['AWS_ACCESS_KEY_ID']}\n"
        "spark.hadoop.fs.s3a.secret.key ${env.THE_SECRET}\n"
        "spark.hadoop.fs.s3a.acl.default BucketOwnerFullControl\n"
    )
    environment = {"THE_SECRET": os.environ["AWS_SECRET_ACCESS_KEY"], "AWS_SECRET_ACCESS_KEY": "dummy-wrong"}
    environment["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"
    proxy.requests.clear()
    command(tmp_path, "count", shards, "--out", f"{s3}/store", **environment).finish()
    assert "vocabulary" in command(tmp_path, "info", f"{s3}/store", **environment).finish()
    assert all("/eu-west-3/" in headers["Authorization"] for _, _, headers in proxy.requests)
    assert {each["x-amz-acl"] for method, _, each in proxy.requests if method == "PUT"} == {"bucket-owner-full-control"}


def test_encryption_is_asked_for_on_every_upload(s3, proxy):
    files.client_settings["s3"] = {"fs.s3a.encryption.algorithm": "SSE-KMS", "fs.s3a.encryption.key": "key-id"}
    proxy.fault = lambda request: 400  # this server has no key service
    for content, exclusive in itertools.product([b"", b"data"], [False, True]):
        with pytest.raises(SparkEmbedError, match="answers 400"):
            files.write(f"{s3}/secret", content, exclusive=exclusive)
    uploads = [headers for method, _, headers in proxy.requests if method == "PUT"]
    assert [each["x-amz-server-side-encryption-aws-kms-key-id"] for each in uploads] == ["key-id"] * 4


def test_a_named_provider_beats_the_environment(s3, tmp_path, monkeypatch):
    keys = (f"{name}={os.environ[name.upper()]}\n" for name in ("aws_access_key_id", "aws_secret_access_key"))
    (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text("[default]\n" + "".join(keys))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong")
    with pytest.raises(PermissionError):
        files.write(f"{s3}/file", b"data")
    files.client_settings["s3"] = {
        "fs.s3a.aws.credentials.provider": "com.amazonaws.auth.profile.ProfileCredentialsProvider"
    }
    files.write(f"{s3}/file", b"data")
    assert files.names(s3) == ["file"]


def test_a_sessions_hadoop_configuration_is_followed(spark, s3, corpus):
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.s3a.assumed.role.arn", "arn:aws:iam::0:role/dummy")
    try:
        with pytest.raises(SparkEmbedError, match=r"cannot follow fs\.s3a\.assumed\.role\.arn"):
            spark_embed.count(corpus, s3, spark=spark)
    finally:
        hadoop.unset("fs.s3a.assumed.role.arn")
