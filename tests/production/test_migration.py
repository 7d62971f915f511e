"""`wince move` from SQLite to PostgreSQL and S3, and restoring a database dump."""

import subprocess

from support.commands import run_wince
from support.polling import wait_until
from support.server import Server
from support.tus import create_upload, patch_upload
from wince_api.database.tables import Assessment

LISTING_URLS = ["/v1/assessments", "/v1/animals", "/v1/alerts", "/v1/keys", "/v1/exports/assessments.csv"]
LISTING_URLS += ["/v1/cases", "/v1/attention", "/v1/inbox"]


def read_listings(server, key):
    return [server.get(path, key).raise_for_status().content for path in LISTING_URLS]


def test_embedded_installation_moves_without_loss(services, positive_photo, negative_photo, tmp_path):
    settings = services.create_storage_settings()

    def run_move():
        return run_wince("move", "--data-dir", tmp_path / "old", **settings)

    with Server(tmp_path / "old") as source:
        farm = source.create_farm()
        assessment_url = source.upload(positive_photo, farm.farmer, animal="Rósa 007", concern="lame").headers[
            "location"
        ]
        review = {"verdict": "pain_signs", "examined": True, "saw_verdict_first": False, "diagnosis": "Sole ulcer"}
        source.request("POST", f"{assessment_url}/reviews", farm.vet, json=review).raise_for_status()
        link = source.request("POST", f"{assessment_url}/links", farm.vet).json()["links"]["overlay.jpg"]
        unfinished, resumable = source.upload(negative_photo).json()["id"], create_upload(source, 6).headers["location"]
        source.update_row(Assessment, unfinished, status="running", result=None)
        patch_upload(source, resumable, 0, b"abc")
        before, overlay = read_listings(source, farm.vet), source.request_anonymously(link).content
        assert "Another server" in run_move().stderr

    process = run_move()
    assert (process.returncode, "Copied and verified" in process.stdout) == (0, True), process.stderr
    assert "already has farms" in run_move().stderr
    with Server(tmp_path / "new", **settings) as target:
        target.key = source.key
        assert read_listings(target, farm.vet) == before
        assert target.request_anonymously(link).content == overlay
        assert target.get(f"{assessment_url}/media", farm.farmer).content == positive_photo.read_bytes()
        assert target.get(f"/v1/assessments/{unfinished}", wait=60).json()["result"]["verdict"] == "no_pain_signs"
        assert (
            target.get(patch_upload(target, resumable, 3, b"def").headers["wince-assessment"] + "/media").content
            == b"abcdef"
        )


def test_database_dump_restores_job_queue(services, negative_photo, tmp_path):
    settings, bin_directory = services.create_storage_settings(), services.database.bin_directory
    with Server(tmp_path / "old", WINCE_WORK="false", **settings) as source:
        assessment_url = source.upload(negative_photo, wait=0).headers["location"]
        dump = [
            bin_directory / "pg_dump",
            "--format",
            "custom",
            "--file",
            tmp_path / "dump",
            settings["WINCE_DATABASE_URL"],
        ]
        subprocess.run(dump, check=True)
    settings["WINCE_DATABASE_URL"] = url = services.database.create_database()
    subprocess.run([bin_directory / "pg_restore", "--no-owner", "--dbname", url, tmp_path / "dump"], check=True)
    with Server(tmp_path / "new", **settings, **services.get_handler_settings()) as target:
        assert wait_until(lambda: target.get(assessment_url, source.key).json()["result"])["verdict"] == "no_pain_signs"
