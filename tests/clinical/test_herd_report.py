"""The herd report, and the cost of the lists."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import event, select

from wince_api.database.tables import Assessment

PAIN, NO_PAIN = "pain_signs", "no_pain_signs"


def test_report_counts_animals_by_local_week_and_pen(clinic, advance_clock):
    monday_noon = datetime(2103, 1, 8, 12, tzinfo=UTC)
    advance_clock(seconds=(monday_noon - datetime.now(UTC)).total_seconds())
    clinic.send("PATCH", f"/farms/{clinic.name}", "farmer", time_zone="Asia/Tokyo")
    for tag, pen in {"1": "A", "2": "A", "3": "B", "sold": "B", "never filmed": None, "overdue": "B"}.items():
        clinic.send("POST", "/animals", tag=tag, pen=pen)
    treated_id = clinic.capture("1", days_ago=0.75)  # Sunday in UTC, but Monday in Tokyo.
    clinic.capture("1", NO_PAIN)
    overruled_id, sold_id = clinic.capture("2"), clinic.capture("sold", days_ago=30)
    clinic.capture("3", days_ago=3)
    clinic.capture("3", "inconclusive")
    clinic.capture("overdue", NO_PAIN, days_ago=30)
    advance_clock(hours=1)
    clinic.review(overruled_id, NO_PAIN)
    clinic.review(sold_id, outcome="sold")
    advance_clock(hours=1)
    clinic.examine(treated_id, treatment="An NSAID")

    report = clinic.get(f"/farms/{clinic.name}/report", weeks=3)
    assert [(week["week_start"], week["animal_count"], week["share"]) for week in report["weeks"]] == [
        ("2102-12-25", 0, None),
        ("2103-01-01", 1, 1),
        ("2103-01-08", 2, 0.5),
    ]
    assert [(pen["pen"], pen["share"]) for pen in report["pens"]] == [("A", 0.5), ("B", 1)]
    assert report["cases"] == {"open": 1, "under_treatment": 1, "recheck_due": 0, "closed": 2}
    assert report["first_review"] == {"median_hours": 1.5, "reviewed_count": 2, "waiting_count": 1}
    assert [animal["tag"] for animal in report["not_filmed"]["animals"]] == ["never filmed", "overdue"]
    assert (report["herd_size"], report["not_filmed"]["count"]) == (5, 2)


def test_query_counts_do_not_grow_with_the_herd(clinic):
    def add_animals(tags):
        for tag in tags:
            clinic.capture(tag)

    def count_queries(path):
        statements = []
        event.listen(clinic.storage.engine, "before_cursor_execute", listener := lambda *_: statements.append(1))
        clinic.get(path)
        event.remove(clinic.storage.engine, "before_cursor_execute", listener)
        return len(statements)

    paths = ["/attention", "/cases", "/animals", f"/farms/{clinic.name}/report"]
    add_animals("1")
    expected_counts = list(map(count_queries, paths))
    add_animals("2345")
    assert list(map(count_queries, paths)) == expected_counts


@pytest.mark.embedded
def test_loading_an_assessment_scans_no_table(gateway):
    engine = gateway.storage.engine
    statement = select(Assessment).filter_by(id="1").compile(engine, compile_kwargs={"literal_binds": True})
    with engine.connect() as connection:
        steps = [row.detail for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}")]
    assert any("animals" in step for step in steps)
    assert all(step.startswith("SEARCH") for step in steps), steps


def test_lists_sign_thumbnails_on_request(clinic, gateway):
    clinic.capture("1")
    assert "thumbnail_url" not in clinic.list_items("/assessments")[0]
    items = [clinic.list_items(path, thumbnails=True)[0] for path in ("/assessments", "/cases", "/attention")]
    for item in [*items, clinic.list_items("/animals", thumbnails=True)[0]["state"]]:
        assert gateway.http.get(item["thumbnail_url"], follow_redirects=False).status_code in (200, 307)
