"""An object store in an S3 bucket. Credentials come from boto3's default chain, such as the `AWS_*` variables."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from wince_api.storage.base import CHUNK_BYTES, MAX_CONCURRENT_REQUESTS, ObjectStore
from wince_api.storage.disk import Disk
from wince_api.storage.streams import ChunkReader
from wince_handlers.protocol import PresignedUrl, Unavailable
from wince_handlers.torchserve.contract import REQUEST_TIMEOUT_S

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")

# Holds one 8 MB part in memory at a time, whatever the object's size.
TRANSFER_CONFIG = TransferConfig(use_threads=False, preferred_transfer_client="classic")
WINCE_KEY_PATTERN = re.compile(r"(uploads/|bundles/)?[0-9a-f]{32}")  # Other programs may share the bucket.
HANDLER_URL_LIFETIME_S = 3 * REQUEST_TIMEOUT_S
MAX_URL_LIFETIME_S = 7 * 24 * 3600  # SigV4's limit. A signed link may last longer, because each use presigns anew.


class S3Store(ObjectStore):
    """Stores each object at `prefix/key`. Clients get URLs on `public_endpoint`, valid for `client_url_lifetime_s`."""

    def __init__(
        self, bucket: str, prefix: str, endpoint: str | None, public_endpoint: str | None, client_url_lifetime_s: int
    ) -> None:
        self._bucket, self._client_url_lifetime_s = bucket, client_url_lifetime_s
        self.disk = Disk(None)
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._client, self._endpoint, self._public_endpoint = _create_client(endpoint), endpoint, public_endpoint

    def write_object(self, key: str, chunks: Iterable[bytes]) -> None:
        chunks, params = iter(chunks), self._get_object_params(key)
        first_chunks = list(islice(chunks, 2))
        with _translate_errors():
            if len(first_chunks) < 2:  # For a small object, the transfer manager would cost more CPU than the request.
                self._client.put_object(Body=b"".join(first_chunks), **params)
            else:
                file = io.BufferedReader(ChunkReader(chain(first_chunks, chunks)))
                self._client.upload_fileobj(file, Config=TRANSFER_CONFIG, **params)

    def read_object(self, key: str) -> Iterator[bytes]:
        return self._read_body(self._get_object_params(key))

    def read_range(self, key: str, start: int, end: int) -> Iterator[bytes]:
        return self._read_body(self._get_object_params(key) | {"Range": f"bytes={start}-{end - 1}"})

    def get_size(self, key: str) -> int:
        with _translate_errors():
            return self._client.head_object(**self._get_object_params(key))["ContentLength"]

    def has_object(self, key: str) -> bool:
        try:
            self.get_size(key)
        except FileNotFoundError:
            return False
        return True

    def list_keys(self, prefix: str = "") -> Iterator[str]:
        paginator = self._client.get_paginator("list_objects_v2")
        with _translate_errors():
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + f"{prefix}/".lstrip("/")):
                yield from (entry["Key"].removeprefix(self._prefix) for entry in page.get("Contents", []))

    def delete_object(self, key: str) -> None:
        if self._delete_current_version(key):
            self._delete_versions(key, is_prefix=False)

    def delete_prefix(self, prefix: str) -> None:
        # Deleting an unused key shows whether the bucket is versioned, even if delete markers hide all other keys.
        if self._delete_current_version(f"{prefix}/unused"):
            self._delete_versions(f"{prefix}/", is_prefix=True)
        else:
            _run_concurrently(self.delete_object, list(self.list_keys(prefix)))

    def get_client_location(self, key: str, media_type: str) -> PresignedUrl:
        headers = {"ResponseContentType": media_type, "ResponseCacheControl": "private, no-cache"}
        params = self._get_object_params(key) | headers
        return _presign_url(self._public_signer, "get_object", params, self._client_url_lifetime_s)

    def get_handler_location(self, key: str) -> PresignedUrl:
        return _presign_url(self._signer, "get_object", self._get_object_params(key), HANDLER_URL_LIFETIME_S)

    @contextmanager
    def open_write_location(self, key: str) -> Iterator[PresignedUrl]:
        yield _presign_url(self._signer, "put_object", self._get_object_params(key), HANDLER_URL_LIFETIME_S)

    def delete_partial_writes(self, older_than: datetime) -> None:
        paginator = self._client.get_paginator("list_multipart_uploads")
        with _translate_errors():
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix):
                for upload in page.get("Uploads", []):
                    key = upload["Key"].removeprefix(self._prefix)
                    params: dict[str, Any] = self._get_object_params(key) | {"UploadId": upload["UploadId"]}
                    if WINCE_KEY_PATTERN.match(key):
                        started_at = upload.get("Initiated") or self._get_first_part_time(params)
                        if started_at and started_at < older_than:
                            self._client.abort_multipart_upload(**params)

    def _get_first_part_time(self, upload_params: dict[str, Any]) -> datetime | None:
        """SeaweedFS lists multipart uploads without `Initiated`. Returns None for an upload that holds no data."""
        parts = self._client.list_parts(**upload_params).get("Parts", [])
        return min((part["LastModified"] for part in parts), default=None)

    @cached_property
    def _signer(self) -> "S3Client":
        """A client in the bucket's region. boto3 corrects a wrong region by a redirect, which a presigned URL lacks."""
        with _translate_errors():
            try:
                metadata: Mapping[str, Any] = self._client.head_bucket(Bucket=self._bucket)["ResponseMetadata"]
            except ClientError as error:  # A policy for one prefix forbids HeadBucket, but the 403 names the region.
                if (metadata := error.response["ResponseMetadata"])["HTTPStatusCode"] in (500, 502, 503, 504):
                    raise
        region = metadata["HTTPHeaders"].get("x-amz-bucket-region") if metadata["RetryAttempts"] else None
        return _create_client(self._endpoint, region) if region else self._client

    @cached_property
    def _public_signer(self) -> "S3Client":
        endpoint = self._public_endpoint
        return _create_client(endpoint, self._signer.meta.region_name) if endpoint else self._signer

    def _read_body(self, params: dict[str, Any]) -> Iterator[bytes]:
        # The body's own context manager returns the raw stream, which skips the Content-Length check.
        with _translate_errors(), closing(self._client.get_object(**params)["Body"]) as body:
            yield from body.iter_chunks(CHUNK_BYTES)

    def _delete_current_version(self, key: str) -> bool:
        """Delete `key`, and return whether a versioned bucket has only hidden it behind a delete marker."""
        with suppress(FileNotFoundError), _translate_errors():  # Google Cloud Storage returns 404 for a missing key.
            return self._client.delete_object(**self._get_object_params(key)).get("DeleteMarker", False)
        return False

    def _delete_versions(self, key: str, is_prefix: bool) -> None:
        """Permanently delete the versions and delete markers of `key`, or of all keys that start with it."""

        def delete_version(version: tuple[str, str]) -> None:
            with suppress(FileNotFoundError), _translate_errors():
                self._client.delete_object(Bucket=self._bucket, Key=version[0], VersionId=version[1])

        paginator, full_key = self._client.get_paginator("list_object_versions"), self._prefix + key
        with _translate_errors():
            pages: list[Any] = list(paginator.paginate(Bucket=self._bucket, Prefix=full_key))
        for section in ("Versions", "DeleteMarkers"):  # Deleting a marker first would expose its object again.
            versions = [(entry["Key"], entry["VersionId"]) for page in pages for entry in page.get(section, [])]
            _run_concurrently(delete_version, [version for version in versions if is_prefix or version[0] == full_key])

    def _get_object_params(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}


def _run_concurrently(function: Callable[[T], None], items: Iterable[T]) -> None:
    """Used instead of DeleteObjects, which requires a checksum that some S3 servers reject."""
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
        list(executor.map(function, items))


def _create_client(endpoint: str | None, region: str | None = None) -> "S3Client":
    config = Config(
        signature_version="s3v4",
        s3={"addressing_style": "path" if endpoint else "virtual"},  # With "auto", AWS URLs would omit the region.
        # Some S3 servers reject boto3's default checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        connect_timeout=3,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=64,
    )
    return boto3.Session().client("s3", region, endpoint_url=endpoint, config=config)


def _presign_url(client: "S3Client", method: str, params: dict[str, Any], lifetime_s: int) -> PresignedUrl:
    with _translate_errors():
        return PresignedUrl(url=client.generate_presigned_url(method, params, min(lifetime_s, MAX_URL_LIFETIME_S)))


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Re-raise boto3's errors as `FileNotFoundError` for a missing key, and as `Unavailable` otherwise."""
    try:
        yield
    except (ClientError, BotoCoreError) as error:
        if isinstance(error, ClientError) and error.response["Error"]["Code"] in ("404", "NoSuchKey"):
            raise FileNotFoundError(f"The object does not exist: {error}") from error
        raise Unavailable(f"The object store failed: {error}") from error
