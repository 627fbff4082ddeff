"""s3fs, with failures in one clear line and a create-if-absent that survives retries."""

import errno
import json
import os
import time
import uuid
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from aiobotocore.session import AioSession
from botocore import exceptions
from s3fs import S3FileSystem

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.s3.hadoop_options import ATTEMPTS, s3_options

KEYS_PER_DELETE = 1000
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or fs.s3a.access.key and fs.s3a.secret.key"


class StorageError(SparkEmbedError, OSError):
    errno = errno.EIO


class AccessError(StorageError, PermissionError):
    pass


class Bucket(S3FileSystem):
    cachable = False

    def __init__(self, credential_sources: Sequence[str] = (), **options: Any) -> None:
        session = AioSession()
        if credential_sources:
            resolver = session.get_component("credential_provider")
            resolver.providers = [
                each for name in credential_sources for each in resolver.providers if name == each.METHOD
            ]
        session.register("before-parameter-build.s3", _note_place)
        if options.get("requester_pays"):
            session.register("before-parameter-build.s3", _pay)
        session.register("after-call.s3", self._explain_answer)
        session.register("after-call-error.s3", self._explain_failure)
        # A cached listing would hide another run's manifest. Tasks are parallel already, so a read is one request.
        super().__init__(session=session, use_listings_cache=False, max_concurrency=1, **options)

    @property
    def _server(self) -> str:
        return self.endpoint_url or "Amazon S3"

    def _explain_answer(self, http_response: Any, parsed: Any, context: Mapping[str, Any], **_: Any) -> None:
        """Never quotes the server's own words, which may hold the access key."""
        server, status, code = self._server, http_response.status_code, parsed.get("Error", {}).get("Code", "")
        bucket, key = context["place"]
        if code == "NoSuchBucket":
            raise StorageError(f"{server} has no bucket {bucket}; create it, or check its name and the endpoint")
        if status in (401, 403):
            raise AccessError(f"{server} denies access to {bucket}/{key} ({code}); check the permissions, and {_KEYS}")
        # Callers expect these answers, and s3fs waits out a SlowDown.
        if status >= 300 and status not in (404, 409, 412, 416) and code != "SlowDown":
            remedy = "run again to resume" if status >= 500 else "check the region, the endpoint and the credentials"
            raise StorageError(f"{server} answers {status} ({code}) for {bucket}/{key}; {remedy}")

    def _explain_failure(self, exception: Exception, context: Mapping[str, Any], **_: Any) -> None:
        bucket, key = context["place"]
        if isinstance(exception, exceptions.NoCredentialsError):
            raise AccessError(f"there are no credentials for {bucket}; set {_KEYS}") from None
        if isinstance(exception, exceptions.ConnectionError | exceptions.HTTPClientError):
            raise StorageError(
                f"cannot reach {self._server} for {bucket} ({type(exception).__name__}); "
                "check AWS_ENDPOINT_URL or fs.s3a.endpoint, and the network"
            ) from None
        if isinstance(exception, exceptions.BotoCoreError):
            raise StorageError(f"cannot use {bucket}/{key}: {' '.join(str(exception).split())}") from None

    def create_if_absent(self, path: str, content: bytes) -> None:
        bucket, key, _ = self.split_path(path)
        place, mark = {"Bucket": bucket, "Key": key}, uuid.uuid4().hex
        for attempt in range(ATTEMPTS):
            try:
                self.call_s3("put_object", **place, Body=content, IfNoneMatch="*", Metadata={"writer": mark})
                return
            except OSError as error:
                status = _status(error)
                if status not in (409, 412):
                    raise
            if status == 412:
                # If an answer was lost, the request was sent again, and the object in its way is our own.
                if self.metadata(path, refresh=True).get("writer") == mark:
                    return
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), f"s3://{path}")
            time.sleep(0.1 * 2**attempt)  # 409: another write to this key is under way
        raise StorageError(f"other writes to s3://{path} keep getting in the way; run again")

    def remove_keys(self, paths: Sequence[str]) -> None:
        """Deletes objects of one bucket. Unlike s3fs's `rm`, it fails if any of them stays."""
        for start in range(0, len(paths), KEYS_PER_DELETE):
            bucket = paths[start].partition("/")[0]
            keys = [{"Key": path.partition("/")[2]} for path in paths[start : start + KEYS_PER_DELETE]]
            answer = self.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys, "Quiet": True})
            if kept := [error for error in answer.get("Errors", ()) if error.get("Code") != "NoSuchKey"]:
                raise StorageError(
                    f"{self._server} did not delete s3://{bucket}/{kept[0].get('Key')} ({kept[0].get('Code')}); "
                    "allow s3:DeleteObject there or lift the object's lock, and run again"
                )


def _note_place(params: Mapping[str, Any], context: dict[str, Any], **_: Any) -> None:
    context["place"] = f"s3://{params.get('Bucket')}", params.get("Key", params.get("Prefix", ""))


def _pay(params: dict[str, Any], model: Any, **_: Any) -> None:
    """Older versions of s3fs leave this off PUT and DELETE."""
    if "RequestPayer" in model.input_shape.members:
        params["RequestPayer"] = "requester"


def _status(error: Exception) -> int:
    """The HTTP status behind an error of s3fs; 0 if the server did not answer."""
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def client(settings: Mapping[str, str], bucket: str) -> Bucket:
    return _client(json.dumps(s3_options(settings, bucket)), os.getpid())


@lru_cache(maxsize=16)
def _client(options: str, process: int) -> Bucket:
    """One for all threads; a forked process needs its own."""
    return Bucket(**json.loads(options))
