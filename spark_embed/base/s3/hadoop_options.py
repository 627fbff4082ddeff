"""Translates Spark's fs.s3a.* settings, and the AWS_* variables behind them, for our own S3 client."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.s3.spark_defaults import core_site, spark_defaults

PREFIX = "fs.s3a."
KEY_STORE = "hadoop.security.credential.provider.path"
# Executors get the driver's values of these, since they do not inherit its environment.
VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_MAX_ATTEMPTS",
)
CONNECTIONS = 128  # each thread of a task may have several requests under way
ATTEMPTS = 6

# Settings that say where requests go, who sends them or how data is protected, and that we cannot follow.
_REFUSED = {
    "assumed.role.arn": "assume the role in an AWS profile (role_arn), and set AWS_PROFILE on every machine",
    "security.credential.provider.path": "give the keys as fs.s3a.access.key and fs.s3a.secret.key",
    "delegation.token.binding": "give keys, or a role to every machine",
    "proxy.host": "set HTTPS_PROXY on every machine",
    "signing-algorithm": "remove it; requests are signed with version 4",
    "s3.signing-algorithm": "remove it; requests are signed with version 4",
    "custom.signers": "remove it; requests are signed with version 4",
    "http.signer.enabled": "remove it; requests are signed with version 4",
    "s3.client.factory.impl": "remove it",
    "access.grants.enabled": "give keys, or a role to every machine",
    "accesspoint.arn": "use the access point's alias as the bucket's name",
    "accesspoint.required": "use the access point's alias as the bucket's name",
    "encryption.context": "remove it",
}
# Where botocore finds the credentials of each Java provider, by the start of its class name.
_SOURCES = {
    "InstanceProfile": ["iam-role"],
    "IAMInstance": ["container-role", "iam-role"],
    "EC2Container": ["container-role", "iam-role"],
    "Container": ["container-role"],
    "WebIdentityToken": ["assume-role-with-web-identity"],
    "Profile": ["assume-role", "sso", "shared-credentials-file", "custom-process", "config-file"],
}
_ENCRYPTIONS = {"AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}


def settings_in(conf: Mapping[str, str], context: Any = None) -> dict[str, str]:
    """The S3 settings of a Spark configuration, over those of its SparkContext's Hadoop configuration."""
    settings = {name.removeprefix("spark.hadoop."): value for name, value in conf.items()}
    if context:
        hadoop = context._jsc.hadoopConfiguration()
        for name in [KEY_STORE, *(PREFIX + rest for rest in hadoop.getPropsWithPrefix(PREFIX))]:
            sources = list(hadoop.getPropertySources(name) or [])
            # Spark copies AWS_* variables in, which are not the user's word.
            # The first source is the origin: YARN ships all settings again in a file, defaults included.
            if sources and name not in conf and not sources[0].startswith(("core-default.xml", "Set by Spark")):
                settings[name] = hadoop.get(name)
    return {name: value for name, value in settings.items() if name.startswith((PREFIX, KEY_STORE))}


def ambient_settings() -> dict[str, str]:
    """The S3 settings of this process's Spark, or else those that one would start with."""
    context = "pyspark" in sys.modules and getattr(sys.modules["pyspark"], "SparkContext", None)
    if context and (running := context._active_spark_context):
        return settings_in(dict(running.getConf().getAll()), running)
    return settings_in(core_site() | spark_defaults())


def aws_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in VARIABLES if os.environ.get(name)}


def s3_options(settings: Mapping[str, str], bucket: str) -> dict[str, Any]:
    """Arguments of our client for one bucket. `settings` may hold the driver's variables, which beat this machine's."""
    given = _BucketSettings(settings, bucket)
    variables = {name: settings[name] for name in VARIABLES if name in settings}
    own = aws_variables()
    if "AWS_ACCESS_KEY_ID" in variables:
        own.pop("AWS_SESSION_TOKEN", None)
    variables = own | variables
    for name, remedy in _REFUSED.items():
        if given.get(name).lower() not in ("", "false"):
            raise given.refusal(name, remedy)
    is_secure, endpoint = given.flag("connection.ssl.enabled", True), given.get("endpoint")
    if endpoint and "://" not in endpoint:
        endpoint = f"{'https' if is_secure else 'http'}://{endpoint}"
    endpoint = endpoint or variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL", "")
    if "@" in endpoint:
        raise SparkEmbedError("the S3 endpoint holds a password; give keys as fs.s3a.* settings or AWS_* variables")
    region = given.get("endpoint.region") or variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
    attempts = int(variables.get("AWS_MAX_ATTEMPTS", ATTEMPTS))
    config: dict[str, Any] = {
        "retries": {"mode": "standard", "total_max_attempts": attempts},
        "max_pool_connections": CONNECTIONS,
    }
    if given.get("path.style.access"):
        config["s3"] = {"addressing_style": "path" if given.flag("path.style.access") else "virtual"}
    if given.flag("endpoint.fips"):
        config["use_fips_endpoint"] = True
    return {
        "endpoint_url": endpoint or None,
        "use_ssl": is_secure,
        "client_kwargs": {"region_name": region},
        "config_kwargs": config,
        "requester_pays": given.flag("requester.pays.enabled"),
        "s3_additional_kwargs": _upload_options(given),
        **_credentials(given, variables),
    }


class _BucketSettings:
    """fs.s3a.bucket.BUCKET.NAME, or else fs.s3a.NAME."""

    def __init__(self, settings: Mapping[str, str], bucket: str) -> None:
        self.settings, self._own = settings, f"{PREFIX}bucket.{bucket}."

    def full_name(self, *spellings: str) -> str:
        names = [prefix + name for prefix in (self._own, PREFIX) for name in spellings]
        return next((name for name in names if name in self.settings), PREFIX + spellings[0])

    def get(self, *spellings: str) -> str:
        value = self.settings.get(self.full_name(*spellings), "").strip()
        value = re.sub(r"\$\{env[.:](\w+)\}", lambda found: os.environ.get(found[1], found[0]), value)
        if "${" in value or "(redacted)" in value:
            raise SparkEmbedError(
                f"the value of {self.full_name(*spellings)} is hidden, or refers to something unset; set it plainly"
            )
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.get(name).lower()
        if value not in ("", "true", "false"):
            raise self.refusal(name, "set it to true or false")
        return value == "true" if value else default

    def refusal(self, name: str, remedy: str, *older_names: str) -> SparkEmbedError:
        return SparkEmbedError(f"the S3 client cannot follow {self.full_name(name, *older_names)}; {remedy}")


def _credentials(given: _BucketSettings, variables: Mapping[str, str]) -> dict[str, Any]:
    """Follows the list of providers in order. Without one: the settings, the variables, then botocore's own search."""
    names = ("key", "secret", "token")
    in_settings = dict(zip(names, map(given.get, ("access.key", "secret.key", "session.token")), strict=True))
    in_variables = dict(zip(names, map(variables.get, VARIABLES[:3]), strict=True))
    if bool(in_settings["key"]) != bool(in_settings["secret"]):
        raise given.refusal("access.key" if in_settings["key"] else "secret.key", "give both the access and secret key")
    if given.settings.get(KEY_STORE) and not (in_settings["key"] or given.get("aws.credentials.provider")):
        raise SparkEmbedError(
            f"the S3 client cannot read keys from {KEY_STORE}; "
            "set fs.s3a.access.key and fs.s3a.secret.key, or name their source in fs.s3a.aws.credentials.provider"
        )
    providers = re.findall(r"(\w+)\s*(?:,|$)", given.get("aws.credentials.provider")) or ["Simple", "Default"]
    sources: list[str] = []
    for provider in providers:
        keys: Mapping[str, str | None] = {}
        if provider.startswith(("Simple", "Temporary")):
            # Spark copies the variables into the settings.
            keys = in_settings if in_settings["key"] or sources else in_variables
            if provider.startswith("Temporary") and not keys["token"]:
                continue
        elif provider.startswith(("EnvironmentVariable", "Default")):
            keys = in_variables
        elif found := [each for start, each in _SOURCES.items() if provider.startswith(start)]:
            sources += found[0]
        elif not provider.startswith("Anonymous"):
            raise given.refusal("aws.credentials.provider", f"it lacks {provider}, so use keys, a profile or a role")
        if keys.get("key") or provider.startswith("Anonymous"):
            if sources:
                raise given.refusal("aws.credentials.provider", f"put {provider} first, or remove it")
            return {name: value for name, value in keys.items() if value} or {"anon": True}
        if provider.startswith("Default"):
            return {}
    if not sources:
        raise given.refusal("aws.credentials.provider", "none of its providers has keys, so set them")
    return {"credential_sources": sources}


def _upload_options(given: _BucketSettings) -> dict[str, str]:
    options = {}
    if algorithm := given.get("encryption.algorithm", "server-side-encryption-algorithm"):
        if algorithm not in _ENCRYPTIONS:
            remedy = f"use one of {', '.join(_ENCRYPTIONS)}"
            raise given.refusal("encryption.algorithm", remedy, "server-side-encryption-algorithm")
        options["ServerSideEncryption"] = _ENCRYPTIONS[algorithm]
        if "KMS" in algorithm and (key := given.get("encryption.key", "server-side-encryption.key")):
            options["SSEKMSKeyId"] = key
    if acl := given.get("acl.default"):
        options["ACL"] = re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", acl).lower()
    if storage_class := given.get("create.storage.class"):
        options["StorageClass"] = storage_class.upper()
    return options
