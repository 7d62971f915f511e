"""The first schema."""

import sqlalchemy as sa
from alembic import op

from wince_api.database.migrations.steps import TEXT, TIME, columns, partial_index, table

revision = "0001"
down_revision = None


def upgrade() -> None:
    table("installation", *columns(TEXT, "id link_secret"))
    table("replicas", *columns(TEXT, "id"), *columns(TIME, "alive_until"))
    _access()
    _records()
    _alerts()


def _access() -> None:
    table("farms", *columns(TEXT, "id name"), unique=["name"])
    table("people", *columns(TEXT, "id name?"), *columns(TIME, "created_at"))
    table(
        "memberships",
        *columns(TEXT, "person_id farm_id role alert_email?"),
        key="person_id farm_id",
        links={"person_id": "people", "farm_id": "farms"},
    )
    table(
        "keys",
        *columns(TEXT, "id person_id sha256 hint"),
        *columns(TIME, "created_at revoked_at?"),
        links={"person_id": "people"},
        unique=["sha256"],
    )


def _records() -> None:
    table(
        "animals",
        *columns(TEXT, "id farm_id tag tag_key name? breed? notes?"),
        *columns(TIME, "deleted_at?"),
        links={"farm_id": "farms"},
        unique=["farm_id tag_key"],
    )
    table(
        "assessments",
        *columns(TEXT, "id farm_id animal_id? person_id species concern? captured_at_source status"),
        *columns(TEXT, "media_type media_sha256 idempotency_key? request_sha256 verdict? review_verdict?"),
        *columns(TIME, "created_at captured_at deleted_at? media_expired_at?"),
        *columns(sa.Boolean(), "raises_alerts examined deleted_with_animal"),
        *columns(sa.Double(), "score?"),
        *columns(sa.JSON(), "result? error? render_error?"),
        links={"farm_id": "farms", "animal_id": "animals", "person_id": "people"},
        unique=["person_id idempotency_key"],
    )
    op.create_index("ix_assessments_farm_history", "assessments", ["farm_id", "captured_at", "id"])
    op.create_index("ix_assessments_farm_arrivals", "assessments", ["farm_id", "created_at"])
    op.create_index("ix_assessments_animal_history", "assessments", ["animal_id", "farm_id", "captured_at", "id"])
    op.create_index("ix_assessments_verdict_history", "assessments", ["farm_id", "verdict", "captured_at", "id"])
    partial_index("ix_assessments_deleted_history", "assessments", "farm_id captured_at id", "deleted_at IS NOT NULL")
    partial_index("ix_assessments_unfinished", "assessments", "person_id", "status IN ('queued', 'running')")
    partial_index("ix_assessments_deleted", "assessments", "deleted_at", "deleted_at IS NOT NULL")
    may_expire = "status = 'done' AND media_expired_at IS NULL AND review_verdict IS NULL"
    partial_index("ix_assessments_may_expire", "assessments", "created_at", may_expire)
    table(
        "uploads",
        *columns(TEXT, "id farm_id person_id tus_metadata idempotency_key? assessment_id? turn_id?"),
        *columns(sa.BigInteger(), "length received"),
        *columns(sa.JSON(), "submission"),
        *columns(TIME, "expires_at"),
        links={"farm_id": "farms", "person_id": "people", "assessment_id": "assessments CASCADE"},
        unique=["person_id idempotency_key"],
    )
    op.create_index("ix_uploads_assessment_id", "uploads", ["assessment_id"])
    table(
        "upload_parts",
        *columns(TEXT, "upload_id turn_id"),
        *columns(sa.BigInteger(), "start"),
        key="upload_id start",
        links={"upload_id": "uploads CASCADE"},
    )
    table(
        "reviews",
        *columns(TEXT, "id assessment_id person_id person_name? verdict model_verdict? diagnosis? treatment? notes?"),
        *columns(sa.Boolean(), "examined saw_verdict_first"),
        *columns(TIME, "created_at"),
        links={"assessment_id": "assessments CASCADE", "person_id": "people"},
    )
    op.create_index("ix_reviews_assessment_id", "reviews", ["assessment_id"])


def _alerts() -> None:
    table(
        "alerts",
        *columns(TEXT, "id farm_id animal_id? assessment_id acknowledged_by?"),
        *columns(TIME, "created_at acknowledged_at?"),
        links={
            "farm_id": "farms",
            "animal_id": "animals SET NULL",
            "assessment_id": "assessments CASCADE",
            "acknowledged_by": "people",
        },
        unique=["assessment_id"],
    )
    op.create_index("ix_alerts_farm_history", "alerts", ["farm_id", "created_at", "id"])
    partial_index("ix_alerts_open", "alerts", "animal_id", "acknowledged_at IS NULL", unique=True)
    table("webhooks", *columns(TEXT, "id farm_id url secret"), *columns(TIME, "created_at"), links={"farm_id": "farms"})
    table(
        "deliveries",
        *columns(TEXT, "id alert_id channel target_id status last_error?"),
        *columns(sa.Integer(), "attempts"),
        links={"alert_id": "alerts CASCADE"},
    )
    op.create_index("ix_deliveries_alert_id", "deliveries", ["alert_id"])
