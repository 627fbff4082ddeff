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
from fsspec.asyn import sync_wrapper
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
        # A cached listing would hide another run's manifest. Tasks are parallel already, so a read is one request.
        super().__init__(session=session, use_listings_cache=False, max_concurrency=1, **options)

    async def _call_s3(self, method: str, *arguments: Any, **request: Any) -> Any:
        try:
            return await super()._call_s3(method, *arguments, **request)
        except (OSError, exceptions.BotoCoreError) as error:
            if clearer := self._explained(error, request):
                # The server's own words may quote the access key.
                raise clearer from None
            raise

    call_s3 = sync_wrapper(_call_s3)  # s3fs binds this name to its own method

    def _explained(self, error: Exception, request: Mapping[str, Any]) -> StorageError | None:
        bucket, server = f"s3://{request.get('Bucket')}", self.endpoint_url or "Amazon S3"
        url = f"{bucket}/{request.get('Key', request.get('Prefix', ''))}"
        status, code = _answer(error)
        if isinstance(error, exceptions.NoCredentialsError):
            return AccessError(f"there are no credentials for {bucket}; set {_KEYS}")
        if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
            return StorageError(
                f"cannot reach {server} for {bucket} ({type(error).__name__}); "
                "check AWS_ENDPOINT_URL or fs.s3a.endpoint, and the network"
            )
        if code == "NoSuchBucket":
            return StorageError(f"{server} has no bucket {bucket}; create it, or check its name and the endpoint")
        if status in (401, 403):
            return AccessError(f"{server} denies access to {url} ({code}); check the permissions, and {_KEYS}")
        if status in (404, 409, 412, 416):  # answers that callers expect
            return None
        if status:
            remedy = "run again to resume" if status >= 500 else "check the region, the endpoint and the credentials"
            return StorageError(f"{server} answers {status} ({code}) for {url}; {remedy}")
        return StorageError(f"cannot use {url}: {' '.join(str(error).split())}")

    def create(self, path: str, content: bytes) -> None:
        """Writes an object, or raises FileExistsError."""
        bucket, key, _ = self.split_path(path)
        place, mark = {"Bucket": bucket, "Key": key}, uuid.uuid4().hex
        for attempt in range(ATTEMPTS):
            try:
                self.call_s3("put_object", **place, Body=content, IfNoneMatch="*", Metadata={"writer": mark})
                return
            except OSError as error:
                status = _answer(error)[0]
                if status not in (409, 412):
                    raise
            if status == 412:
                # If an answer was lost, the request was sent again, and the object in its way is our own.
                if self.metadata(path, refresh=True).get("writer") == mark:
                    return
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), f"s3://{path}")
            time.sleep(0.1 * 2**attempt)  # 409: another write to this key is under way
        raise StorageError(f"other writes to s3://{path} keep getting in the way; run again")

    async def _rm(self, path: str, recursive: bool = False, **_: Any) -> None:
        """Unlike s3fs, takes `*` and `[` in a path literally."""
        keys = await self._find(path) if recursive else [path]
        for start in range(0, len(keys), KEYS_PER_DELETE):
            await self._bulk_delete(keys[start : start + KEYS_PER_DELETE])


def _answer(error: Exception) -> tuple[int, str]:
    """The HTTP status and S3's error code behind an error of s3fs; 0 if the server did not answer."""
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), response.get("Error", {}).get("Code", "")


def client(settings: Mapping[str, str], bucket: str) -> Bucket:
    return _client(json.dumps(s3_options(settings, bucket)), os.getpid())


@lru_cache(maxsize=16)
def _client(options: str, process: int) -> Bucket:
    """One for all threads; a forked process needs its own."""
    return Bucket(**json.loads(options))
