"""A small gRPC client for a Wince server."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar
from urllib.parse import urlsplit

import grpc

from wince.limits import MAX_LOOKUP_KEYS, MAX_WAIT_S
from wince.schemas.messages import convert_to_model
from wince.schemas.record import Record
from wince.schemas.result import Failure, LiveScore, Verdict
from wince.v1 import service_pb2 as pb
from wince.v1.service_pb2_grpc import AssessmentsStub

CHUNK_BYTES = 1 << 20
DEFAULT_PORT = 50051
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
RequestT = TypeVar("RequestT")
ResponseT = TypeVar("ResponseT")


class ServerError(Exception):
    """`code` is a Wince error code, or else the gRPC status in lower case, such as `unavailable`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message


@dataclass(frozen=True)
class File:
    """A file to upload. The fields after `path` are those of the `FileHeader` message."""

    path: Path | str
    farm: str | None = None
    animal: str | None = None
    species: str | None = None
    captured_at: datetime | None = None
    concern: str | None = None
    sha256: str | None = None
    idempotency_key: str | None = None
    raise_alerts: bool = False


class Client:
    """`address` is HOST:PORT, with TLS unless HOST is loopback. `grpcs://` forces it, `grpc://` disables it."""

    def __init__(self, address: str, key: str, ca_file: Path | str | None = None) -> None:
        self._channel = _open_channel(address, Path(ca_file).read_bytes() if ca_file else None)
        self._stub = AssessmentsStub(self._channel)
        self._metadata = (("authorization", f"Bearer {key.strip()}"),)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def assess(self, file: File, timeout_s: float | None = None) -> Record:
        """Upload `file` and return its finished record. Raises `ServerError`, also after `timeout_s` seconds."""
        with _translate_rpc_errors(), Path(file.path).open("rb") as content:
            response = self._stub.Assess(_iter_file_parts(file, content), timeout_s, self._metadata)
        return convert_to_model(response, Record)

    def assess_many(self, files: Iterable[File]) -> Iterator[tuple[File, Record | Failure]]:
        """Upload `files` and yield each outcome in order of completion. A `Failure` means that it was not stored."""
        pending_files: dict[str, File] = {}
        read_failures: dict[str, Failure] = {}

        def iter_parts() -> Iterator[pb.FilePart]:
            for ref, file in ((str(index), file) for index, file in enumerate(files)):
                pending_files[ref], is_opened = file, False
                try:
                    with Path(file.path).open("rb") as content:
                        is_opened = True
                        yield from _iter_file_parts(file, content, ref)
                except OSError as error:  # The server rejects an upload shorter than its header's `size`.
                    message = f"It could not be read: {error.strerror}."
                    read_failures[ref] = Failure(code="unreadable_file", message=message)
                    if not is_opened:
                        yield pb.FilePart(header=pb.FileHeader(ref=ref))

        for outcome in self._call_stream(self._stub.AssessMany, iter_parts()):
            file = pending_files.pop(outcome.ref)
            if outcome.HasField("assessment"):
                yield file, convert_to_model(outcome.assessment, Record)
            else:
                yield file, read_failures.get(outcome.ref) or convert_to_model(outcome.refusal, Failure)

    def get_assessment(self, assessment_id: str, wait_s: float = 0) -> Record:
        """Return assessment `assessment_id`, after waiting up to `wait_s` seconds for it to finish."""
        with _translate_rpc_errors():
            response = self._stub.Get(pb.GetRequest(id=assessment_id, wait_s=wait_s), metadata=self._metadata)
        return convert_to_model(response, Record)

    def wait_for_assessment(self, assessment_id: str) -> Record:
        """Return assessment `assessment_id` once it is done or has failed. There is no timeout."""
        while not (record := self.get_assessment(assessment_id, MAX_WAIT_S)).is_finished:
            pass
        return record

    def history(
        self,
        farm: str | None = None,
        animal: str | None = None,
        verdict: Verdict | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Iterator[Record]:
        """Yield the matching records of every page, by descending capture time in [`since`, `until`)."""
        request = pb.ListRequest(**_encode_fields(farm=farm, animal=animal, verdict=verdict, since=since, until=until))
        while True:
            with _translate_rpc_errors():
                page = self._stub.List(request, metadata=self._metadata)
            yield from (convert_to_model(item, Record) for item in page.items)
            if not page.next_cursor:
                return
            request.cursor = page.next_cursor

    def find_sent(self, idempotency_keys: list[str]) -> dict[str, str | None]:
        """Map each of `idempotency_keys` that was used to its assessment id, or to None if that was deleted."""
        assessment_ids: dict[str, str | None] = {}
        for start in range(0, len(idempotency_keys), MAX_LOOKUP_KEYS):
            request = pb.FindSentRequest(idempotency_keys=idempotency_keys[start : start + MAX_LOOKUP_KEYS])
            with _translate_rpc_errors():
                response = self._stub.FindSent(request, metadata=self._metadata)
            assessment_ids |= {**response.assessment_ids, **dict.fromkeys(response.deleted)}
        return assessment_ids

    def get_farm_id(self, name: str | None = None) -> str:
        """Return the id of the farm `name`. None selects the caller's only farm."""
        with _translate_rpc_errors():
            return self._stub.GetFarm(pb.GetFarmRequest(farm=name or ""), metadata=self._metadata).id

    def score_live_frames(
        self, frames: Iterable[tuple[float, bytes]], species: str = ""
    ) -> Iterator[LiveScore | Failure]:
        """Score `frames`, which are (time in seconds, JPEG) pairs. A frame that the server drops yields nothing."""
        requests = (pb.LiveFrame(time_s=time_s, image=image, species=species) for time_s, image in frames)
        for reply in self._call_stream(self._stub.Live, requests):
            is_scored = reply.HasField("score")
            yield convert_to_model(reply.score, LiveScore) if is_scored else convert_to_model(reply.error, Failure)

    def _call_stream(
        self, method: "grpc.StreamStreamMultiCallable[RequestT, ResponseT]", requests: Iterator[RequestT]
    ) -> Iterator[ResponseT]:
        request_errors: list[Exception] = []

        def iter_requests() -> Iterator[RequestT]:
            try:
                yield from requests
            except Exception as error:  # gRPC iterates `requests` on its own thread and would discard this.
                request_errors.append(error)

        call = method(iter_requests(), metadata=self._metadata)
        try:
            with _translate_rpc_errors():
                yield from call
        finally:
            call.cancel()
        if request_errors:
            raise request_errors[0]


def _open_channel(address: str, root_certificates: bytes | None) -> grpc.Channel:
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        target = url.netloc if url.port else f"{url.netloc}:{DEFAULT_PORT}"
    except ValueError as error:
        raise ServerError("bad_address", f"The address {address!r} is not HOST:PORT.") from error
    if url.scheme not in ("", "grpc", "grpcs") or not url.hostname:
        raise ServerError("bad_address", f"Give the server's gRPC address as HOST:PORT, not {address!r}.")
    is_loopback = url.hostname in LOOPBACK_HOSTS
    options = [("grpc.enable_http_proxy", int(not is_loopback)), ("grpc.keepalive_time_ms", 60_000)]
    if url.scheme == "grpc" or (is_loopback and not url.scheme and not root_certificates):
        return grpc.insecure_channel(target, options)
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(root_certificates), options)


def _iter_file_parts(file: File, content: BinaryIO, ref: str = "") -> Iterator[pb.FilePart]:
    size_bytes = os.fstat(content.fileno()).st_size
    yield pb.FilePart(header=pb.FileHeader(size=size_bytes, ref=ref, **_encode_fields(**vars(file) | {"path": None})))
    while chunk := content.read(min(CHUNK_BYTES, size_bytes - content.tell())):
        yield pb.FilePart(chunk=chunk)


def _encode_fields(**values: object) -> dict[str, Any]:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items() if value
    }


@contextmanager
def _translate_rpc_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        metadata = {entry.key: entry.value for entry in error.trailing_metadata() or ()}
        code = metadata.get("wince-code", error.code().name.lower())
        raise ServerError(str(code), error.details() or str(code)) from error
