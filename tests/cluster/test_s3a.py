"""The translation of fs.s3a.* settings. Nothing here opens a connection."""

import re
from types import SimpleNamespace

import pytest

from spark_embed import SparkEmbedError
from spark_embed.base.s3.hadoop_options import s3_options, settings_in

KEYS = {"access.key": "dummy-key", "secret.key": "dummy-secret"}
PROVIDER = "aws.credentials.provider"


def options(given, bucket="mine", **variables):
    conf = {f"spark.hadoop.fs.s3a.{name}": value for name, value in given.items()}
    return s3_options(settings_in(conf) | variables, bucket)


def test_a_buckets_own_settings_win():
    given = KEYS | {"endpoint": "localhost:1", "bucket.mine.endpoint": "localhost:2", "bucket.other.proxy.host": "x"}
    assert options(given)["endpoint_url"] == "https://localhost:2"
    assert options(given | {"connection.ssl.enabled": "FALSE"}, "third")["endpoint_url"] == "http://localhost:1"
    assert options({"path.style.access": "true"})["config_kwargs"]["s3"] == {"addressing_style": "path"}


def test_keys_are_never_mixed_between_sources(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "the executor's")
    driver = {"AWS_ACCESS_KEY_ID": "driver-key", "AWS_SECRET_ACCESS_KEY": "driver-secret"}
    assert (options({}, **driver)["key"], options({}, **driver).get("token")) == ("driver-key", None)
    assert (options(KEYS, **driver)["key"], options(KEYS, **driver).get("token")) == ("dummy-key", None)
    assert options(KEYS | {PROVIDER: "a.EnvironmentVariableCredentialsProvider"}, **driver)["key"] == "driver-key"


def test_providers_are_tried_in_order():
    chain = "a.TemporaryAWSCredentialsProvider,\n a.auth.IAMInstanceCredentialsProvider"
    assert options({PROVIDER: chain})["credential_sources"] == ["container-role", "iam-role"]
    assert options(KEYS | {PROVIDER: chain, "session.token": "dummy-token"})["token"] == "dummy-token"
    assert options(KEYS | {PROVIDER: "a.AnonymousAWSCredentialsProvider"})["anon"]


def test_temporary_credentials_may_come_from_the_variables_as_in_spark():
    keys = {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
    given = {PROVIDER: "a.TemporaryAWSCredentialsProvider,a.IAMInstanceCredentialsProvider"}
    assert options(given, **keys, AWS_SESSION_TOKEN="dummy-token")["token"] == "dummy-token"
    assert "key" not in options(given, **keys)


def test_the_configuration_that_yarn_ships_adds_no_defaults(spark, tmp_path):
    """YARN's client writes all of Hadoop's settings to one file, which the driver then loads."""
    jvm, shipped = spark.sparkContext._jvm, tmp_path / "__spark_hadoop_conf__.xml"
    submitted, loaded = (jvm.org.apache.hadoop.conf.Configuration() for _ in range(2))
    submitted.set("fs.s3a.endpoint", "s3.amazonaws.com", "Set by Spark to default values")
    submitted.set("fs.s3a.endpoint.region", "eu-west-3", "core-site.xml")
    stream = jvm.java.io.FileOutputStream(str(shipped))
    submitted.writeXml(stream)
    stream.close()
    assert "fs.s3a.path.style.access" in shipped.read_text()
    loaded.addResource(jvm.org.apache.hadoop.fs.Path(str(shipped)))
    context = SimpleNamespace(_jsc=SimpleNamespace(hadoopConfiguration=lambda: loaded))
    assert settings_in({}, context) == {"fs.s3a.endpoint.region": "eu-west-3"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("assumed.role.arn", "dummy"),
        ("bucket.mine.assumed.role.arn", "dummy"),
        (PROVIDER, "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider"),
        (PROVIDER, "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"),
        ("encryption.algorithm", "CSE-KMS"),
        ("server-side-encryption-algorithm", "SSE-C"),
        ("security.credential.provider.path", "jceks://file/dummy"),
        ("proxy.host", "dummy"),
        ("secret.key", "dummy"),
        ("secret.key", "${dummy}"),
        ("path.style.access", "dummy"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(name, value):
    with pytest.raises(SparkEmbedError, match=re.escape(f"fs.s3a.{name}")) as refusal:
        options({name: value})
    assert "dummy" not in str(refusal.value)
