"""Inboxes, push subscriptions, and the owners of webhooks."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

from wince_api.database.migrations.steps import TEXT, TIME, columns, partial_index, table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("memberships", sa.Column("alert_origin", TEXT))
    with op.batch_alter_table("webhooks") as webhooks:
        webhooks.add_column(sa.Column("owner_id", TEXT))
        webhooks.add_column(sa.Column("suspended_reason", TEXT))
        webhooks.create_foreign_key("fk_webhooks_owner_id", "people", ["owner_id"], ["id"])
    table(
        "push_subscriptions",
        *columns(TEXT, "id key_id endpoint p256dh auth origin"),
        *columns(TIME, "created_at"),
        links={"key_id": "keys"},
        unique=["endpoint"],
    )
    op.create_index("ix_push_subscriptions_key_id", "push_subscriptions", ["key_id"])
    _create_inbox_items()
    _alter_deliveries()
    _insert_alert_items()
    _suspend_webhooks_of_former_members()


def _create_inbox_items() -> None:
    record_types = ["assessment", "alert", "review", "case", "webhook"]
    table(
        "inbox_items",
        *columns(TEXT, "id person_id farm_id kind assessment_id? alert_id? review_id? case_id? webhook_id?"),
        *columns(TEXT, "summary_id?"),
        *columns(sa.Boolean(), "is_summary"),
        *columns(TIME, "created_at read_at?"),
        sa.ForeignKeyConstraint(
            ["person_id", "farm_id"],
            ["memberships.person_id", "memberships.farm_id"],
            "fk_inbox_items_person_id",
            ondelete="CASCADE",
        ),
        links={"farm_id": "farms"} | {f"{name}_id": f"{name}s CASCADE" for name in record_types},
    )
    for name in record_types:
        op.create_index(f"ix_inbox_items_{name}_id", "inbox_items", [f"{name}_id"])
    op.create_index("ix_inbox_items_membership", "inbox_items", ["person_id", "farm_id"])
    partial_index("ix_inbox_items_summarized", "inbox_items", "summary_id created_at", "summary_id IS NOT NULL")
    partial_index("ix_inbox_items_history", "inbox_items", "person_id created_at id", "summary_id IS NULL")
    partial_index("ix_inbox_items_unread", "inbox_items", "person_id farm_id created_at", "read_at IS NULL")


def _alter_deliveries() -> None:
    for name in ("farm_id", "item_id"):
        op.add_column("deliveries", sa.Column(name, TEXT))
    for name in ("attempted_at", "next_attempt_at", "retry_after"):
        op.add_column("deliveries", sa.Column(name, TIME))
    op.execute("UPDATE deliveries SET farm_id = (SELECT farm_id FROM alerts WHERE id = deliveries.alert_id)")
    with op.batch_alter_table("deliveries") as deliveries:
        deliveries.alter_column("farm_id", existing_type=TEXT, nullable=False)
        deliveries.alter_column("alert_id", existing_type=TEXT, nullable=True)
        deliveries.create_foreign_key("fk_deliveries_farm_id", "farms", ["farm_id"], ["id"])
        deliveries.create_foreign_key("fk_deliveries_item_id", "inbox_items", ["item_id"], ["id"], ondelete="CASCADE")
    op.create_index("ix_deliveries_item_id", "deliveries", ["item_id"])
    op.create_index("ix_deliveries_target", "deliveries", ["target_id", "farm_id", "status", "attempted_at"])


def _insert_alert_items() -> None:
    """Give each member an item for every alert that is open or has a pending delivery, and link the emails to it."""
    op.execute(
        "INSERT INTO inbox_items"
        " (id, person_id, farm_id, kind, assessment_id, alert_id, is_summary, created_at, read_at)"
        " SELECT alerts.id || person_id, person_id, alerts.farm_id, 'alert', assessment_id, alerts.id, false,"
        "  created_at, acknowledged_at"
        " FROM alerts JOIN memberships ON memberships.farm_id = alerts.farm_id"
        " WHERE acknowledged_at IS NULL OR alerts.id IN (SELECT alert_id FROM deliveries WHERE status = 'pending')"
    )
    op.execute(
        "UPDATE deliveries SET item_id ="
        " (SELECT id FROM inbox_items WHERE id = deliveries.alert_id || deliveries.target_id) WHERE channel = 'email'"
    )


def _suspend_webhooks_of_former_members() -> None:
    """Suspend each webhook that a person who has already been removed may have added, and tell the farm's managers.

    Memberships have no history. A former member is a non-member who uploaded to the farm, or any non-member if there
    is only one farm. One who reviewed there was a vet, and could add no webhook.
    """
    op.execute(
        "UPDATE webhooks SET suspended_reason = 'owner_removed' WHERE EXISTS ("
        " SELECT 1 FROM people WHERE people.created_at <= webhooks.created_at"
        " AND people.id NOT IN (SELECT person_id FROM memberships WHERE farm_id = webhooks.farm_id)"
        " AND ((SELECT count(*) FROM farms) = 1"
        "  OR EXISTS (SELECT 1 FROM assessments WHERE person_id = people.id AND farm_id = webhooks.farm_id))"
        " AND NOT EXISTS (SELECT 1 FROM reviews JOIN assessments ON assessments.id = reviews.assessment_id"
        "  WHERE reviews.person_id = people.id AND assessments.farm_id = webhooks.farm_id))"
    )
    statement = sa.text(
        "INSERT INTO inbox_items (id, person_id, farm_id, kind, webhook_id, is_summary, created_at)"
        " SELECT webhooks.id || person_id, person_id, webhooks.farm_id, 'webhook_suspended', webhooks.id, false, :now"
        " FROM webhooks JOIN memberships ON memberships.farm_id = webhooks.farm_id"
        " WHERE suspended_reason IS NOT NULL AND role <> 'vet'"
    )
    op.execute(statement.bindparams(sa.bindparam("now", datetime.now(UTC).replace(tzinfo=None), TIME)))
