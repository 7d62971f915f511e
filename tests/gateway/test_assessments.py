from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import ExifTags, Image

from support.commands import run_ffmpeg
from support.media import create_test_image
from support.server import parse_problem_response
from wince_api.database.tables import Assessment

IDEMPOTENCY_HEADERS = {"Idempotency-Key": "k"}


def test_upload_returns_the_same_result_as_the_library(server, negative_photo, assessor):
    response = server.upload(negative_photo, animal="0042", concern="off her feed <b>")
    record = response.json()
    assert (response.status_code, record["status"]) == (201, "done")
    assert (record["animal"], record["concern"]) == ("0042", "off her feed <b>")
    assert record["result"] == assessor.assess(negative_photo).result.model_dump(mode="json")
    assert server.get(response.headers["location"]).json() == record


def test_elementary_stream_is_assessed_as_a_clip(server, tmp_path):
    path = run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x120:r=10:d=0.5", "-f", "mjpeg", tmp_path / "camera.jpg")
    response = server.upload(path)
    media = response.json()["result"]["media"]
    assert (media["kind"], media["frames"]) == ("clip", 5)
    assert server.get(response.headers["location"] + "/media").headers["content-type"] == "video/x-motion-jpeg"


def test_unsupported_file_fails_with_its_code_and_is_kept(server, tmp_path):
    (html_path := tmp_path / "page.jpg").write_text("<html><script>alert(1)</script></html>")
    response = server.upload(html_path)
    assert (response.json()["status"], response.json()["error"]["code"]) == ("failed", "unsupported_media")
    media = server.get(response.headers["location"] + "/media")
    assert (media.content, media.headers["content-type"]) == (html_path.read_bytes(), "application/octet-stream")


def test_history_is_scoped_to_the_callers_farms(server, photo):
    north_key, south_key = server.create_key("North"), server.create_key("South")
    vet_key = server.create_key("north ", "South", role="vet")
    north_id = server.upload(photo, north_key, animal="7").json()["id"]
    south_id = server.upload(photo, south_key, animal="7").json()["id"]
    assert parse_problem_response(server.upload(photo, south_key, farm="North")) == (404, "not_found")
    assert parse_problem_response(server.get("/v1/assessments", south_key, farm="North")) == (404, "not_found")
    assert parse_problem_response(server.upload(photo, vet_key)) == (422, "farm_required")

    def list_ids(key, **params):
        return [record["id"] for record in server.list_items("/v1/assessments", key, animal="7", **params)]

    assert list_ids(south_key) == [south_id]
    assert list_ids(vet_key) == [south_id, north_id]
    assert list_ids(vet_key, farm="North") == [north_id]


def test_history_filters_and_pages_by_capture_time(server, photo):
    key = server.create_key("Paging")
    days = [3, 1, 2, 2, 2]
    expected_ids = [
        server.upload(photo, key, animal="982 000 123", captured_at=f"2026-01-0{day}T01:00:00+01:00").json()["id"]
        for day in days
    ]
    server.upload(photo, key, animal="", captured_at="", farm="")

    records, cursor = [], None
    for _ in range(3):
        page = server.get("/v1/assessments", key, animal="982000123", limit=2, cursor=cursor).json()
        records, cursor = records + page["items"], page["next_cursor"]
    assert cursor is None
    assert sorted(record["id"] for record in records) == sorted(expected_ids)
    expected_times = [f"2026-01-0{day}T00:00:00Z" for day in sorted(days, reverse=True)]
    assert [record["captured_at"] for record in records] == expected_times

    def count_records(**params):
        return len(server.list_items("/v1/assessments", key, **params))

    assert count_records(since="2026-01-02", until="2026-01-03") == 3
    assert (count_records(verdict="inconclusive"), count_records(verdict="pain_signs")) == (6, 0)
    assert count_records(animal="0982000123") == 0


@pytest.mark.parametrize("path", ["/v1/assessments", "/v1/scoring-queue"])
def test_pages_merge_several_farms_in_order(server, photo, path):
    farm_names = [server.create_farm().name for _ in range(2)]
    key = server.create_key(*farm_names, role="vet")
    uploaded_ids = [
        server.upload(photo, key, farm=farm_names[farm_index], captured_at=f"2026-01-0{day}").json()["id"]
        for day, farm_index in enumerate([0, 1, 1, 0], start=1)
    ]
    first_page = server.get(path, key, limit=2).json()
    last_page = server.get(path, key, limit=2, cursor=first_page["next_cursor"]).json()
    assert [record["id"] for record in first_page["items"] + last_page["items"]] == uploaded_ids[::-1]
    assert last_page["next_cursor"] is None


def test_capture_time_defaults_to_exif(server, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:01 06:30:00"}
    Image.fromarray(create_test_image()).save(path := tmp_path / "a.jpg", exif=exif)
    assert server.upload(path).json()["captured_at"] == "2026-05-01T06:30:00Z"


def test_concurrent_retries_create_one_assessment(server, photo):
    def count_media_objects():
        return sum(key.endswith("/media") for key in server.list_stored_keys())

    def upload_photo(tag):
        return server.upload(photo, headers=IDEMPOTENCY_HEADERS, animal=tag)

    initial_count = count_media_objects()
    with ThreadPoolExecutor(4) as executor:
        responses = list(executor.map(upload_photo, ["new"] * 4))
    assert len({response.json()["id"] for response in responses}) == 1
    assert parse_problem_response(upload_photo("9")) == (422, "idempotency_conflict")
    assert count_media_objects() == initial_count + 1


def test_retry_reruns_an_assessment_after_a_worker_failure(server, farm, photo):
    assessment_id = server.upload(photo, farm.farmer, headers=IDEMPOTENCY_HEADERS).json()["id"]
    error = {"code": "worker_failed", "message": "Died."}
    server.update_row(Assessment, assessment_id, status="failed", result=None, error=error)
    with server.create_client(farm.farmer) as client:
        assert client.find_sent(["k"]) == {}
    record = server.upload(photo, farm.farmer, headers=IDEMPOTENCY_HEADERS).json()
    assert (record["id"], record["status"], record["error"]) == (assessment_id, "done", None)


def test_tag_correction_moves_the_assessment(server, farm, create_assessment):
    path = f"/v1/assessments/{create_assessment('41', 0)}"
    assert server.request("PATCH", path, farm.farmer, json={"animal": "14"}).json()["animal"] == "14"
    assert [len(server.list_items("/v1/assessments", farm.vet, animal=tag)) for tag in ("41", "14")] == [0, 1]


@pytest.mark.parametrize(
    ("fields", "expected_code"),
    [
        ({"species": "llama"}, "unknown_species"),
        ({"captured_at": "01/02/2026"}, "invalid_request"),
        ({"captured_at": "0001-01-01T00:00:00+05:00"}, "invalid_request"),
        ({"animal": "x" * 65}, "invalid_request"),
        ({"anmial": "7"}, "invalid_request"),
    ],
)
def test_invalid_form_field_is_rejected(server, photo, fields, expected_code):
    assert parse_problem_response(server.upload(photo, **fields)) == (422, expected_code)


@pytest.mark.parametrize("params", [{"cursor": "é"}, {"limit": 0}, {"verdict": "well"}, {"until": "20991231"}])
def test_invalid_query_parameter_is_rejected(server, params):
    assert parse_problem_response(server.get("/v1/assessments", **params)) == (422, "invalid_request")
