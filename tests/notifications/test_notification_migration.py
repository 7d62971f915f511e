"""Webhooks, alerts and pending deliveries that version 0.2.0 stored."""

from datetime import datetime
from unittest import mock

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from wince_api.database.engine import SQLITE_FILE, create_session_factory, open_database
from wince_api.database.tables import Delivery, InboxItem, Webhook
from wince_api.move import _enqueue_unfinished_jobs

EARLY, MIDDLE, LATE = (datetime(2026, month, 1) for month in (1, 2, 3))
ASSESSMENT_FIELDS = {"species": "cattle", "status": "done", "created_at": LATE, "captured_at": LATE}
ASSESSMENT_FIELDS |= dict.fromkeys(["captured_at_source", "media_type", "media_sha256", "request_sha256"], "")
ASSESSMENT_FIELDS |= dict.fromkeys(["raises_alerts", "examined", "deleted_with_animal"], False)
# Each farm has a webhook, and an upload by the person of the same name.
PEOPLE_BY_FARM = {"member": EARLY, "former-farmer": EARLY, "former-vet": EARLY, "later-farmer": LATE}


def write_released_database(url):
    engine, config, metadata = sa.create_engine(url), Config(), sa.MetaData()
    config.set_main_option("script_location", "wince_api.database:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0002")
        metadata.reflect(connection)

        def insert_row(table, **values):
            connection.execute(metadata.tables[table].insert().values(values))

        for name, created_at in PEOPLE_BY_FARM.items():
            insert_row("farms", id=name, name=name)
            insert_row("people", id=name, created_at=created_at)
            insert_row("memberships", person_id="member", farm_id=name, role="admin")
            insert_row("webhooks", id=name, farm_id=name, url="", secret="", created_at=MIDDLE)
            insert_row("assessments", id=name, farm_id=name, person_id=name, **ASSESSMENT_FIELDS)
        review_fields = {"verdict": "inconclusive", "examined": False, "saw_verdict_first": False, "created_at": LATE}
        insert_row("reviews", id="review", assessment_id="former-vet", person_id="former-vet", **review_fields)
        insert_row("alerts", id="alert", farm_id="member", assessment_id="member", created_at=LATE)
        delivery_fields = {"channel": "email", "target_id": "member", "status": "pending", "attempts": 3}
        insert_row("deliveries", id="delivery", alert_id="alert", **delivery_fields)
    engine.dispose()


def test_upgrade_keeps_pending_email_and_suspends_a_former_farmers_webhook(services, tmp_path):
    dsn = services and services.database.create_database()
    write_released_database(
        sa.make_url(dsn).set(drivername="postgresql+psycopg") if dsn else f"sqlite:///{tmp_path / SQLITE_FILE}"
    )
    with create_session_factory(open_database(tmp_path, dsn))() as session:
        assert session.scalars(sa.select(Webhook.id).filter_by(suspended_reason="owner_removed")).all() == [
            "former-farmer"
        ]
        items = {item.kind: item for item in session.scalars(sa.select(InboxItem).filter_by(read_at=None))}
        assert items["webhook_suspended"].webhook_id == "former-farmer"
        delivery = session.get_one(Delivery, "delivery")
        assert (delivery.status, delivery.farm_id, delivery.item_id) == ("pending", "member", items["alert"].id)


def test_move_enqueues_pending_email_on_the_email_queue(tmp_path):
    write_released_database(f"sqlite:///{tmp_path / SQLITE_FILE}")
    with create_session_factory(open_database(tmp_path))() as session:
        _enqueue_unfinished_jobs(session, job_queue := mock.Mock())
    job_queue.enqueue_job.assert_called_once_with(session, "emails", "member", "delivery", 0)
