"""Trends and the attention list."""

from datetime import timedelta

from wince_api.database.tables import Assessment, get_current_time


def test_baseline_is_the_median_of_earlier_negative_scores(server, farm, create_assessment):
    latest_id = create_assessment("1", 0, score=0.38)
    earlier_ids = [
        create_assessment("1", 30, score=0.1),
        create_assessment("1", 20, "pain_signs", 0.9),
        create_assessment("1", 10, score=0.2),
    ]
    trend_path = f"/v1/animals/{server.list_items('/v1/animals', farm.vet)[0]['id']}/trend"
    assert server.get(trend_path, farm.vet).json()["baseline"] is None
    earlier_ids += [create_assessment("1", 5, score=0.12), create_assessment("1", 0.1, score=0.37)]
    trend = server.get(trend_path, farm.vet).json()
    assert [point["id"] for point in trend["points"]] == [*earlier_ids, latest_id]
    assert (trend["baseline"], trend["change"]) == (0.12, 0.26)


def test_attention_list_orders_causes_and_drops_examined_animals(server, farm, create_assessment, add_review):
    for days_ago, score in ((9, 0.1), (8, 0.1), (7.5, 0.1), (0, 0.35)):
        create_assessment("rising", days_ago, score=score)
    for tag in ("inconclusive twice", "inconclusive twice", "inconclusive once"):
        create_assessment(tag, 0, "inconclusive", None)
    create_assessment("negative", 0)
    old_id = create_assessment("old upload", 80, "pain_signs", 0.9)
    server.update_row(Assessment, old_id, created_at=get_current_time() - timedelta(days=80))
    create_assessment("backlog", 8, "pain_signs", 0.9, raise_alerts="false")
    create_assessment("late upload", 8, concern="Off her feed")
    create_assessment("positive", 2, "pain_signs", 0.9)
    later_negative_id = create_assessment("positive", 1)

    def list_causes():
        return [(item["animal"], item["causes"]) for item in server.list_items("/v1/attention", farm.vet)]

    other_causes = [
        ("old upload", ["pain_signs"]),
        ("late upload", ["concern"]),
        ("rising", ["rise_over_baseline"]),
        ("inconclusive twice", ["repeated_inconclusive"]),
    ]
    add_review(later_negative_id, "no_pain_signs", examined=False)
    assert list_causes() == [("positive", ["pain_signs"]), *other_causes]
    add_review(later_negative_id, "no_pain_signs")
    assert list_causes() == other_causes
    create_assessment("positive", 3, "pain_signs", 0.9)  # Captured before the examined one, but uploaded after it.
    assert list_causes()[0] == ("positive", ["pain_signs"])
