"""Deletion, restoration and media expiry."""

from datetime import timedelta

from support.media import create_test_image, write_clip
from support.polling import wait_until
from support.server import parse_problem_response
from wince_api.database.tables import Assessment, get_current_time
from wince_api.retention.deletion import DeletionService
from wince_api.retention.media_expiry import expire_media


def test_old_media_expires_unless_reviewed(server, farm, add_review, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [create_test_image()] * 3)
    old_id, reviewed_id, recent_id = (server.upload(clip, farm.farmer).json()["id"] for _ in range(3))
    old_path = f"/v1/assessments/{old_id}"
    assert add_review(reviewed_id, "inconclusive", examined=False, saw_verdict_first=True).is_success
    wait_until(lambda: server.get(f"{old_path}/overlay.mp4", farm.vet).status_code == 200)
    for assessment_id, age_days in ((old_id, 31), (reviewed_id, 31), (recent_id, 29)):
        server.update_row(Assessment, assessment_id, created_at=get_current_time() - timedelta(days=age_days))
    expire_media(server.sessions, server.store, retention_days=30)

    for assessment_id in (reviewed_id, recent_id):
        assert server.get(f"/v1/assessments/{assessment_id}/media", farm.vet).status_code == 200
    for name in ("media", "overlay.mp4"):
        assert parse_problem_response(server.get(f"{old_path}/{name}", farm.vet)) == (410, "media_expired")
    assert sorted(server.list_stored_keys(old_id)) == [f"{old_id}/overlay.jpg", f"{old_id}/track.json"]
    assert set(server.request("POST", f"{old_path}/links", farm.vet).json()["links"]) == {"track", "overlay.jpg"}
    assert server.get(old_path, farm.vet).json()["result"]["verdict"] == "inconclusive"


def test_deleted_assessment_can_be_restored_for_30_days(server, farm, create_assessment):
    kept_id, purged_id = create_assessment("1", 0), create_assessment("1", 1)
    for assessment_id, age_days in ((kept_id, 29), (purged_id, 31)):
        assert server.request("DELETE", f"/v1/assessments/{assessment_id}", farm.farmer).status_code == 204
        assert server.get(f"/v1/assessments/{assessment_id}/media", farm.farmer).status_code == 404
        server.update_row(Assessment, assessment_id, deleted_at=get_current_time() - timedelta(days=age_days))
    DeletionService(server.sessions, server.store, tracker=None).purge_expired_records()
    assert [record["id"] for record in server.list_items("/v1/assessments", farm.farmer, deleted=True)] == [kept_id]
    assert server.list_stored_keys(kept_id)
    assert not server.list_stored_keys(purged_id)
    assert server.request("POST", f"/v1/assessments/{kept_id}/restore", farm.farmer).json()["deleted_at"] is None
    assert server.get(f"/v1/assessments/{kept_id}/media", farm.farmer).status_code == 200


def test_animal_deletion_cascades_and_purge_requires_an_admin(
    server, farm, create_assessment, add_review, import_herd_list
):
    kept_id, deleted_id = create_assessment("1", 0), create_assessment("1", 1)
    add_review(kept_id, "pain_signs")
    animal_path = f"/v1/animals/{server.list_items('/v1/animals', farm.vet)[0]['id']}"
    server.request("DELETE", f"/v1/assessments/{deleted_id}", farm.farmer)
    server.request("DELETE", animal_path, farm.farmer)
    assert server.list_items("/v1/assessments", farm.vet) == []
    import_herd_list(b"tag\n1\n")  # This restores the animal alone. Its assessments must stay restorable.
    server.request("POST", f"{animal_path}/restore", farm.farmer)
    assert [record["id"] for record in server.list_items("/v1/assessments", farm.vet)] == [kept_id]

    purge_path = f"{animal_path}?purge=true"
    assert parse_problem_response(server.request("DELETE", purge_path, farm.farmer)) == (403, "forbidden")
    assert server.request("DELETE", purge_path, farm.admin).status_code == 204
    assert parse_problem_response(server.request("POST", f"{animal_path}/restore", farm.admin)) == (404, "not_found")
    assert not any(map(server.list_stored_keys, (kept_id, deleted_id)))
