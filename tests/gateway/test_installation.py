"""Opening an embedded installation, and erasing records from its files."""

import random
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import delete, update

from support.commands import run_wince
from wince_api.common.errors import ApiError
from wince_api.database.erasure import compact_database, erase_deleted_rows
from wince_api.database.tables import Animal, Farm
from wince_api.settings import load_settings
from wince_api.storage.installation import open_existing_storage, open_storage


@pytest.fixture
def storage(tmp_path):
    yield (storage := open_storage(load_settings(data_dir=tmp_path)))
    storage.engine.dispose()


def find_in_database_files(directory, pattern):
    """Search in a subprocess, because closing a file would release this process's SQLite locks on it."""
    command = ["grep", "--text", "--only-matching", "--no-filename", "-E", pattern, *directory.glob("wince.sqlite*")]
    return set(subprocess.run(command, capture_output=True, text=True).stdout.split())


def test_media_without_its_database_is_rejected(storage, tmp_path):
    storage.store.write_object(f"{'a' * 32}/media", [b"x"])
    storage.engine.dispose()
    (database_path := tmp_path / "wince.sqlite").unlink()
    message = f"database is missing: {database_path}"
    for open_installation in (open_storage, open_existing_storage):
        with pytest.raises(ApiError, match=re.escape(message)):
            open_installation(load_settings(data_dir=tmp_path))
    process = run_wince("keys", "create", "--farm", "A", "--role", "admin", "--data-dir", tmp_path)
    assert (process.returncode, "database is missing" in process.stderr, database_path.exists()) == (2, True, False)

    database_path.touch()  # as a failed restore leaves it
    with pytest.raises(ApiError, match=re.escape(message)):
        open_storage(load_settings(data_dir=tmp_path))


def test_first_start_that_crashed_after_writing_its_marker_can_be_repeated(storage, tmp_path):
    with storage.session_factory.begin() as session:
        session.execute(delete(type(storage.installation)))
    (reopened := open_storage(load_settings(data_dir=tmp_path))).check_store()
    reopened.engine.dispose()


def test_deleted_rows_leave_no_copy_in_rebalanced_pages(storage, tmp_path):
    generator = random.Random(0)
    ids = [f"{generator.getrandbits(64):016x}" for _ in range(3000)]
    with storage.session_factory.begin() as session:
        session.add(Farm(id="f", name="F"))
        session.add_all(Animal(id=id, farm_id="f", tag=id, tag_key=f"secret{id}") for id in ids)
        session.flush()
        session.execute(update(Animal), [{"id": id, "notes": "x" * generator.randrange(900)} for id in ids])
        for id in ids[::2]:
            session.execute(delete(Animal).filter_by(id=id), execution_options={"synchronize_session": False})
    erase_deleted_rows(storage.session_factory)
    assert find_in_database_files(tmp_path, "secret[0-9a-f]{16}") == {f"secret{id}" for id in ids[1::2]}


def test_text_that_an_earlier_version_purged_is_erased(storage, tmp_path):
    with closing(sqlite3.connect(tmp_path / "wince.sqlite", isolation_level=None)) as connection:
        connection.execute("PRAGMA secure_delete=OFF")
        connection.execute("INSERT INTO people (id, name, created_at) VALUES ('p', ?, '')", ["purged" * 9000])
        connection.execute("DELETE FROM people")
    assert find_in_database_files(tmp_path, "purged")
    compact_database(storage.session_factory)
    assert not find_in_database_files(tmp_path, "purged")


@pytest.mark.embedded
def test_purged_text_is_in_no_database_file(server, farm, photo):
    record = server.upload(photo, farm.farmer, animal="purgedtag", concern="purgedconcern").json()
    review = {"verdict": "pain_signs", "examined": True, "saw_verdict_first": False, "notes": "purgednotes"}
    server.request("POST", f"/v1/assessments/{record['id']}/reviews", farm.vet, json=review).raise_for_status()
    assert len(find_in_database_files(server.data_dir, "purged(tag|concern|notes)")) == 3
    server.request("DELETE", f"/v1/animals/{record['animal_id']}?purge=true", farm.admin).raise_for_status()
    assert not find_in_database_files(server.data_dir, "purged(tag|concern|notes)")
