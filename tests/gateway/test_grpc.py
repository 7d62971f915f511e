import io
import json
import subprocess
import threading
import time
from itertools import count, islice
from typing import get_args

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from PIL import Image

from support.commands import require_program, run_wince
from support.media import create_test_image, write_clip
from support.paths import REPOSITORY_ROOT
from support.polling import wait_until
from support.server import build_auth_metadata
from wince.client import File, ServerError
from wince.v1 import service_pb2 as pb
from wince_api.common.errors import ClientErrorCode
from wince_api.common.statuses import get_error_status


def build_header(**fields):
    return pb.FilePart(header=pb.FileHeader(**fields))


def build_chunk(content):
    return pb.FilePart(chunk=content)


def build_parts(content):
    return [build_header(size=len(content)), build_chunk(content)]


@pytest.fixture(scope="module")
def slow_clip_bytes(tmp_path_factory):
    frames = [create_test_image(96, 96)] * 60
    return write_clip(tmp_path_factory.mktemp("clips") / "slow.mp4", frames, rate=2).read_bytes()


def test_generated_code_is_up_to_date(tmp_path):
    subprocess.run(["make", "proto", f"GENERATED={tmp_path}"], cwd=REPOSITORY_ROOT, check=True, capture_output=True)
    generated, committed = (
        {path.name: path.read_text() for path in (directory / "wince/v1").glob("*_pb2*")}
        for directory in (tmp_path, REPOSITORY_ROOT / "wince")
    )
    assert generated
    assert generated == committed, "Run `make proto`."


@pytest.mark.parametrize("fixture_name", ["negative_clip", "positive_photo", "photo"])
def test_command_rest_and_grpc_return_the_same_result(server, farm, request, fixture_name):
    path = request.getfixturevalue(fixture_name)
    command_output = json.loads(run_wince("assess", path, "--json").stdout)
    rest_record = server.upload(path, farm.farmer).json()
    with server.create_client(farm.farmer) as client:
        assert client.get_assessment(rest_record["id"]).model_dump(mode="json") == rest_record
        assert client.assess(File(path)).result.model_dump(mode="json") == rest_record["result"]
    assert command_output == {"file": str(path), **rest_record["result"]}


def test_grpcurl_lists_history_by_reflection(server, farm, photo):
    assessment_id = server.upload(photo, farm.farmer, animal="0042").json()["id"]
    options = ["-plaintext", "-H", f"authorization: Bearer {farm.vet}", "-d", json.dumps({"farm": farm.name})]
    command = [require_program("grpcurl"), *options, server.grpc_address, "wince.v1.Assessments/List"]
    [record] = json.loads(subprocess.check_output(command))["items"]
    assert (record["id"], record["animal"], record["result"]["verdict"]) == (assessment_id, "0042", "inconclusive")


def test_health_check_requires_no_key(server):
    with server.open_channel() as channel:
        for service in ("", "wince.v1.Assessments"):
            response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert response.status == health_pb2.HealthCheckResponse.SERVING


def test_invalid_file_does_not_abort_its_batch(server, farm, photo):
    jpeg = photo.read_bytes()
    parts = [
        *(build_header(ref="split", size=len(jpeg)), *map(build_chunk, (jpeg[:100], b"", jpeg[100:]))),
        *(build_header(ref="short", size=9), build_chunk(b"abc")),
        *(build_header(ref="long", size=2), build_chunk(b"abc")),
        *(build_header(ref="llama", size=3, species="llama"), build_chunk(b"abc")),
        *(build_header(ref="huge", size=10**13), build_chunk(b"abc")),
        *(build_header(ref="digest", size=3, sha256="0" * 64), build_chunk(b"abc")),
        *(build_header(ref="text", size=3), build_chunk(b"abc")),
        build_header(ref="empty"),
        *(build_header(ref="last", size=len(jpeg)), build_chunk(jpeg)),
    ]
    with server.open_stub() as stub:
        codes_by_ref = {
            outcome.ref: outcome.refusal.code or outcome.assessment.error.code or outcome.assessment.status
            for outcome in stub.AssessMany(iter(parts), metadata=build_auth_metadata(farm.farmer))
        }
    assert codes_by_ref == {
        "split": "done",
        "short": "invalid_request",
        "long": "invalid_request",
        "llama": "unknown_species",
        "huge": "file_too_large",
        "digest": "digest_mismatch",
        "text": "unsupported_media",
        "empty": "empty_file",
        "last": "done",
    }
    assert len(server.list_items("/v1/assessments", farm.farmer)) == 3


def test_client_reports_unreadable_files(server, farm, photo):
    with server.create_client(farm.farmer) as client:
        outcomes = dict(client.assess_many(map(File, ["missing.jpg", photo.parent, photo])))
        with pytest.raises(IsADirectoryError):
            client.assess(File(photo.parent))
    assert [outcomes[File(path)].code for path in ("missing.jpg", photo.parent)] == ["unreadable_file"] * 2
    assert outcomes[File(photo)].status == "done"


def test_batch_has_at_most_eight_files_in_flight(server, farm, slow_clip_bytes, tmp_path):
    short_clip_bytes = write_clip(tmp_path / "a.mp4", [create_test_image(64, 64)]).read_bytes()
    parts = build_parts(slow_clip_bytes) + build_parts(short_clip_bytes) * 11
    with server.open_stub() as stub:
        call, unfinished_counts = stub.AssessMany(iter(parts), metadata=build_auth_metadata(farm.farmer)), []

        def is_batch_done():
            statuses = [record["status"] for record in server.list_items("/v1/assessments", farm.farmer)]
            unfinished_counts.append(len(statuses) - statuses.count("done"))
            return statuses == ["done"] * 12

        reader_thread = threading.Thread(target=list, args=[call])
        reader_thread.start()
        wait_until(is_batch_done)
        reader_thread.join()
    assert max(unfinished_counts) == 8


def test_cancellation_discards_a_partial_upload_but_not_a_stored_one(server, farm, slow_clip_bytes):
    sent_event, cancelled_event, metadata = threading.Event(), threading.Event(), build_auth_metadata(farm.farmer)

    def iter_partial_file():
        yield from (build_header(size=len(slow_clip_bytes)), build_chunk(slow_clip_bytes[:1000]))
        sent_event.set()
        cancelled_event.wait(30)

    with server.open_stub() as stub:
        call = stub.Assess.future(iter_partial_file(), metadata=metadata)
        sent_event.wait(30)
        call.cancel()
        cancelled_event.set()

        call = stub.Assess.future(iter(build_parts(slow_clip_bytes)), metadata=metadata)
        request = pb.GetRequest(id=dict(call.initial_metadata())["wince-assessment"], wait_s=100)
        call.cancel()
        with pytest.raises(grpc.RpcError) as error_info:
            stub.Get(request, timeout=0.02, metadata=metadata)
        assert error_info.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        assert stub.Get(request, metadata=metadata).status == "done"
    assert [record["id"] for record in server.list_items("/v1/assessments", farm.farmer)] == [request.id]


@pytest.mark.parametrize(
    ("parts", "expected_status"),
    [
        ([], "INVALID_ARGUMENT"),
        ([build_chunk(b"a")], "INVALID_ARGUMENT"),
        ([build_header(size=1), build_chunk(b"a"), build_chunk(b"b")], "INVALID_ARGUMENT"),
        ([build_header(size=1, captured_at="soon"), build_chunk(b"a")], "INVALID_ARGUMENT"),
        ([build_header(size=1, sha256="0" * 64), build_chunk(b"a")], "DATA_LOSS"),
        ([build_header(size=10**13)], "OUT_OF_RANGE"),
    ],
)
def test_invalid_stream_gets_its_status_code(server, parts, expected_status):
    with server.open_stub() as stub, pytest.raises(grpc.RpcError) as error_info:
        stub.Assess(iter(parts), metadata=build_auth_metadata(server.key))
    assert error_info.value.code().name == expected_status


def test_every_error_code_maps_to_a_grpc_status():
    codes = [code for literal in get_args(ClientErrorCode) for code in get_args(literal)]
    assert {"forbidden", "empty_file", "internal_error"} <= set(codes)
    assert {get_error_status(code).grpc for code in codes} <= grpc.StatusCode.__members__.keys() - {"OK"}


def test_idempotency_key_is_shared_by_rest_and_grpc(server, farm, photo):
    assessment_id = server.upload(photo, farm.farmer, headers={"Idempotency-Key": "k"}, animal="7").json()["id"]
    with server.create_client(farm.farmer) as client:
        assert client.assess(File(photo, animal="7", idempotency_key="k")).id == assessment_id
        with pytest.raises(ServerError) as error_info:
            client.assess(File(photo, animal="8", idempotency_key="k"))
    assert error_info.value.code == "idempotency_conflict"


def test_live_stream_drops_stale_frames_and_survives_an_invalid_one(server, negative_photo):
    image, replied_event = negative_photo.read_bytes(), threading.Event()

    def iter_frames():
        yield pb.LiveFrame(image=b"not an image")
        replied_event.wait(60)
        yield from (pb.LiveFrame(image=image, time_s=index / 30) for index in range(200))

    with server.open_stub() as stub:
        call = stub.Live(iter_frames(), metadata=build_auth_metadata(server.key))
        assert next(call).error.code == "unsupported_media"
        replied_event.set()
        replies = list(call)
    assert 0 < replies[-1].dropped == 200 - len(replies)
    assert replies[-1].score.time_s == pytest.approx(199 / 30, abs=1e-3)
    assert 0 < replies[-1].score.score < 0.5


def test_revoking_a_key_ends_its_stream(server, farm):
    Image.fromarray(create_test_image()).save(jpeg := io.BytesIO(), "JPEG")
    with server.create_client(farm.farmer) as client:
        scores = client.score_live_frames((index / 30, jpeg.getvalue()) for index in count() if not time.sleep(0.03))
        assert next(scores).reason.code == "no_face"
        server.request("DELETE", f"/v1/keys/{server.list_items('/v1/keys', farm.farmer)[0]['id']}", farm.farmer)
        with pytest.raises(ServerError, match="valid key"):
            list(islice(scores, 100))
