"""Cases, effective verdicts, retractable reviews, animals' details and species, and time zones."""

import uuid
from datetime import datetime

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

from wince.schemas.record import normalize_tag
from wince_api.database.migrations.steps import TEXT, TIME, columns, partial_index, table

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("farms", sa.Column("time_zone", TEXT))
    _alter_animals()
    _alter_assessments()
    _alter_reviews()
    with op.batch_alter_table("alerts") as alerts:
        alerts.add_column(sa.Column("settled_as", TEXT))
        alerts.drop_constraint("uq_alerts_assessment_id", type_="unique")
    op.create_index("ix_alerts_assessment_id", "alerts", ["assessment_id"])
    op.create_index("ix_alerts_animal_id", "alerts", ["animal_id"])
    _create_cases()
    _split_animals_by_species()
    _insert_placeholder_cases()


def _add_columns(table_name: str, *new_columns: SchemaItem) -> None:
    for column in new_columns:
        assert isinstance(column, sa.Column)
        op.add_column(table_name, column)


def _build_flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _alter_animals() -> None:
    text_columns = columns(TEXT, "species? pen? eid? eid_key? national_id? national_id_key? name_key?")
    flags = map(_build_flag, ["is_implicit", "has_inferred_species"])
    _add_columns("animals", *text_columns, *columns(sa.Date(), "birth_date?"), *flags)
    with op.batch_alter_table("animals") as animals:
        animals.drop_constraint("uq_animals_farm_id_tag_key", type_="unique")
        animals.create_unique_constraint("uq_animals_farm_id_tag_key_species", ["farm_id", "tag_key", "species"])
    op.create_index("ix_animals_eid", "animals", ["farm_id", "eid_key"])
    op.create_index("ix_animals_national_id", "animals", ["farm_id", "national_id_key"])
    connection, update = op.get_bind(), sa.text("UPDATE animals SET name_key = :key WHERE id = :id")
    for animal_id, name in connection.exec_driver_sql("SELECT id, name FROM animals WHERE name <> ''").all():
        connection.execute(update, {"id": animal_id, "key": normalize_tag(name)})


def _alter_assessments() -> None:
    _add_columns(
        "assessments",
        *columns(TEXT, "effective_verdict? verdict_source? time_zone?"),
        *columns(TIME, "model_signs_at? concern_at? retagged_at? updated_at?"),
        _build_flag("had_signs"),
    )
    op.drop_column("assessments", "examined")
    op.execute(
        "UPDATE assessments SET effective_verdict = verdict,"
        " verdict_source = CASE WHEN verdict IS NOT NULL THEN 'model' END,"
        " concern_at = CASE WHEN concern <> '' THEN created_at END,"
        " model_signs_at = CASE WHEN verdict = 'pain_signs' THEN created_at END,"
        " updated_at = (SELECT max(created_at) FROM reviews WHERE assessment_id = assessments.id),"
        " had_signs = coalesce(verdict, '') = 'pain_signs'"
        "  OR id IN (SELECT assessment_id FROM reviews WHERE verdict = 'pain_signs')"
    )
    assessments = sa.table("assessments", sa.column("id"), sa.column("model_signs_at"))
    rescores = sa.table("rescores", sa.column("assessment_id"), sa.column("created_at"), sa.column("result", sa.JSON()))
    first_signs_at = sa.select(sa.func.min(rescores.c.created_at)).where(
        rescores.c.assessment_id == assessments.c.id, rescores.c.result["verdict"].as_string() == "pain_signs"
    )
    update = sa.update(assessments).where(assessments.c.model_signs_at.is_(None))
    op.execute(update.values(model_signs_at=first_signs_at.scalar_subquery()))
    history_columns = ["farm_id", "effective_verdict", "captured_at", "id"]
    op.create_index("ix_assessments_effective_history", "assessments", history_columns)


def _alter_reviews() -> None:
    text_columns = columns(TEXT, "outcome? idempotency_key? retracted_by_name? retraction_reason?")
    _add_columns("reviews", *text_columns, *columns(TIME, "recheck_at? retracted_at?"))
    with op.batch_alter_table("reviews") as reviews:
        reviews.alter_column("verdict", existing_type=TEXT, nullable=True)
        reviews.create_unique_constraint("uq_reviews_person_id_idempotency_key", ["person_id", "idempotency_key"])
    op.create_index("ix_reviews_created_at", "reviews", ["created_at"])


def _create_cases() -> None:
    table(
        "cases",
        *columns(TEXT, "id farm_id animal_id? assessment_id state outcome? concern? diagnosis? treatment?"),
        *columns(sa.Boolean(), "has_signs has_unanswered_signs has_unanswered_concern is_backlog"),
        *columns(TIME, "opened_at first_reviewed_at? treated_at? recheck_at? announced_recheck_at?"),
        *columns(TIME, "closed_at? refresh_at?"),
        links={"farm_id": "farms", "animal_id": "animals CASCADE", "assessment_id": "assessments CASCADE"},
    )
    op.create_index("ix_cases_farm_history", "cases", ["farm_id", "state", "opened_at", "id"])
    op.create_index("ix_cases_farm_closures", "cases", ["farm_id", "closed_at"])
    op.create_index("ix_cases_animal_id", "cases", ["animal_id"])
    op.create_index("ix_cases_assessment_id", "cases", ["assessment_id"])
    partial_index("ix_cases_refresh", "cases", "refresh_at", "refresh_at IS NOT NULL")


def _split_animals_by_species() -> None:
    """Give each animal the species with the most conclusive verdicts, and move any other species to a new animal."""
    connection = op.get_bind()
    pairs = connection.exec_driver_sql(
        "SELECT animal_id, species FROM assessments WHERE animal_id IS NOT NULL GROUP BY animal_id, species"
        " ORDER BY animal_id, count(nullif(verdict, 'inconclusive')) DESC, min(created_at)"
    )
    previous_id = None
    for animal_id, species in pairs.all():
        parameters = {"id": animal_id, "species": species, "new_id": uuid.uuid4().hex}
        statements = ["UPDATE animals SET species = :species, has_inferred_species = true WHERE id = :id"]
        if animal_id == previous_id:
            statements = [
                "INSERT INTO animals (id, farm_id, tag, tag_key, species, deleted_at, is_implicit,"
                " has_inferred_species)"
                " SELECT :new_id, farm_id, tag, tag_key, :species, deleted_at, true, true FROM animals WHERE id = :id",
                "UPDATE assessments SET animal_id = :new_id WHERE animal_id = :id AND species = :species",
                "UPDATE alerts SET animal_id = :new_id"
                " WHERE animal_id = :id AND assessment_id IN (SELECT id FROM assessments WHERE animal_id = :new_id)",
            ]
        for statement in statements:
            connection.execute(sa.text(statement), parameters)
        previous_id = animal_id


def _insert_placeholder_cases() -> None:
    """Insert a case for each animal or untagged capture with a clinical history.

    Its `refresh_at` makes the server derive the real cases, and the effective verdicts, before it accepts requests.
    """
    statement = sa.text(
        "INSERT INTO cases (id, farm_id, animal_id, assessment_id, state, opened_at, refresh_at,"
        " has_signs, has_unanswered_signs, has_unanswered_concern, is_backlog)"
        " SELECT min(id), farm_id, min(animal_id), min(id), 'open', min(created_at), :epoch, false, false, false, false"
        " FROM assessments"
        " WHERE model_signs_at IS NOT NULL OR concern_at IS NOT NULL OR id IN (SELECT assessment_id FROM reviews)"
        " GROUP BY farm_id, coalesce(animal_id, id)"
    )
    op.execute(statement.bindparams(sa.bindparam("epoch", datetime(1970, 1, 1), TIME)))
