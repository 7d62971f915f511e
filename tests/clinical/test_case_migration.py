"""The records of earlier releases become cases."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, create_engine, delete, func, insert, make_url, select

from support.paths import REPOSITORY_ROOT
from wince_api.clinical.tracker import CaseTracker
from wince_api.database import tables
from wince_api.database.engine import SQLITE_FILE, create_session_factory, open_database

NOW = "'2026-01-01 00:00:00.000000'"


def copy_to_postgresql(sqlite_path, url):
    """Create the schema of the SQLite database's revision at `url`, and copy the rows of Wince's tables."""
    source_engine, metadata = create_engine(f"sqlite:///{sqlite_path}"), MetaData()
    metadata.reflect(source_engine, only=lambda name, _: name in tables.Base.metadata.tables)
    target_engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"))
    with source_engine.connect() as source, target_engine.begin() as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", "wince_api.database:migrations")
        command.upgrade(config, source.exec_driver_sql("SELECT version_num FROM alembic_version").scalar())
        for table in metadata.sorted_tables:
            target_table = Table(table.name, MetaData(), autoload_with=target)
            for row in source.execute(select(table)).mappings():
                target.execute(insert(target_table).values(dict(row)))


@pytest.fixture
def migrate_fixture(services, tmp_path):
    """A function that runs the SQL `script` on a release's database, and returns a session of the upgraded one."""

    def migrate_fixture(release, script=""):
        with tarfile.open(REPOSITORY_ROOT / f"tests/fixtures/data-{release}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        with closing(sqlite3.connect(sqlite_path := tmp_path / "data" / SQLITE_FILE)) as connection:
            connection.executescript(script)
        if url := services and services.database.create_database():
            copy_to_postgresql(sqlite_path, url)
        session_factory = create_session_factory(open_database(tmp_path / "data", url))
        CaseTracker(session_factory, events=None).refresh_due_cases()  # Announcing any event would raise.
        return session_factory()

    return migrate_fixture


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_treated_animal_becomes_a_case_under_treatment(release, migrate_fixture):
    with migrate_fixture(release) as session:
        case, review = (session.scalars(select(table)).one() for table in (tables.Case, tables.Review))
        assert (case.state, case.treatment, case.concern) == ("under_treatment", "An NSAID", "Off her feed")
        assert (case.animal.tag, case.animal.species, case.animal.name_key) == ("0042", "cattle", "bräunli")
        assert (case.assessment.effective_verdict, case.assessment.verdict_source) == ("pain_signs", "examination")
        assert (case.assessment.modified_at, case.assessment.had_signs) == (review.created_at, True)


def test_migration_splits_species_and_finds_missed_signs_without_losing_rows(migrate_fixture):
    script = f"""
        UPDATE assessments SET species = 'sheep' WHERE status = 'done' AND review_verdict IS NULL;
        INSERT INTO rescores (id, assessment_id, model_name, model_version, status, created_at, result)
            SELECT 'r', id, 'sheep', '9', 'done', {NOW}, '{json.dumps({"verdict": "pain_signs"})}'
            FROM assessments WHERE species = 'sheep';
        UPDATE assessments SET status = 'done', verdict = 'pain_signs' WHERE status = 'running';
        INSERT INTO deliveries (id, alert_id, channel, target_id, status, attempts)
            SELECT 'd', alerts.id, 'email', person_id, 'pending', 1 FROM alerts, reviews;
    """
    with migrate_fixture("0.2.0", script) as session:
        cases = {case.animal and case.animal.species: case for case in session.scalars(select(tables.Case))}
        assert {species: (case.state, case.assessment.verdict_source) for species, case in cases.items()} == {
            "cattle": ("under_treatment", "examination"),
            "sheep": ("open", "rescore"),
            None: ("open", "model"),
        }
        assert (cases["cattle"].animal.name, cases["sheep"].animal.tag) == ("Bräunli", "0042")
        counts = [session.scalar(select(func.count()).select_from(table)) for table in (tables.Rating, tables.Delivery)]
        assert counts == [2, 1]
        session.execute(delete(tables.Assessment))  # Foreign keys cascade again after the migration.
        assert session.scalar(select(func.count()).select_from(tables.Delivery)) == 0
