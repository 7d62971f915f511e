"""A seeded property test of keyset paging."""

from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wince_api.database import tables


@settings(derandomize=True, database=None, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.booleans()), max_size=25), st.integers(1, 7))
def test_paging_returns_each_record_once_in_order_during_inserts(server, records, limit):
    key = server.create_key(*(f"Paged {tables.generate_id()}" for _ in range(2)))
    farms, person_id = server.list_items("/v1/farms", key), server.get("/v1/me", key).json()["id"]

    def insert_record(farm_index, second, is_whole_second):
        captured_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(
            seconds=second, microseconds=0 if is_whole_second else 500
        )
        empty_columns = dict.fromkeys(
            ["species", "captured_at_source", "media_type", "media_sha256", "request_sha256"], ""
        )
        row = tables.Assessment(
            farm_id=farms[farm_index]["id"],
            person_id=person_id,
            captured_at=captured_at,
            status="failed",
            raises_alerts=False,
            **empty_columns,
        )
        with server.sessions.begin() as session:
            session.add(row)
        return captured_at, row.id

    expected = [row_id for _, row_id in sorted((insert_record(*record) for record in records), reverse=True)]
    actual, cursor = [], ""
    while cursor is not None:
        page = server.get("/v1/assessments", key, limit=limit, cursor=cursor).json()
        actual, cursor = actual + [item["id"] for item in page["items"]], page["next_cursor"]
        insert_record(0, 9, True)
    assert actual == expected
