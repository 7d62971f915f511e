"""Sign-in links, promoted models, later results, grimace scores, consent to training, and counts of stored bytes."""

import sqlalchemy as sa
from alembic import op

from wince_api.database.migrations.steps import TEXT, TIME, columns, table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("farms", sa.Column("training_consent_at", TIME))
    op.add_column("people", sa.Column("stored_bytes", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("assessments", sa.Column("media_bytes", sa.BigInteger(), nullable=False, server_default="0"))
    table("arrivals", *columns(TEXT, "id"), *columns(TIME, "created_at"))
    table(
        "sign_in_codes",
        *columns(TEXT, "sha256 person_id key_id?"),
        *columns(TIME, "expires_at"),
        key="sha256",
        links={"person_id": "people", "key_id": "keys"},
    )
    table("promotions", *columns(TEXT, "id species name version basis digest"), *columns(TIME, "created_at ended_at?"))
    table(
        "rescores",
        *columns(TEXT, "id assessment_id model_name model_version digest? status"),
        *columns(sa.JSON(), "result? error?"),
        *columns(TIME, "created_at"),
        links={"assessment_id": "assessments CASCADE"},
        unique=["assessment_id model_name model_version"],
    )
    table(
        "scorings",
        *columns(TEXT, "id farm_id assessment_id? animal_id? occasion? person_id person_name? scale verdict? notes?"),
        *columns(sa.JSON(), "scores"),
        *columns(sa.Boolean(), "pain? saw_verdict_first"),
        *columns(TIME, "created_at"),
        links={
            "farm_id": "farms",
            "assessment_id": "assessments CASCADE",
            "animal_id": "animals CASCADE",
            "person_id": "people",
        },
        unique=["assessment_id person_id scale", "animal_id occasion person_id scale"],
    )
    op.create_index("ix_scorings_farm_id", "scorings", ["farm_id"])
