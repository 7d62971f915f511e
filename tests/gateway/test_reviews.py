def test_vet_verdict_drives_attention_alerts_and_events(server, farm, create_assessment, add_review):
    add_review(create_assessment("1", 0), "pain_signs", examined=False)
    assert [item["causes"] for item in server.list_items("/v1/attention", farm.farmer)] == [["pain_signs"]]
    assert [alert["animal"] for alert in server.list_items("/v1/alerts", farm.farmer, open=True)] == ["1"]
    assert len(server.get("/v1/exports/attention-events", farm.farmer).json()["member"]) == 1


def test_reviews_are_append_only_and_leave_the_result_unchanged(server, farm, photo, add_review):
    record = server.upload(photo, farm.farmer).json()
    path = f"/v1/assessments/{record['id']}"
    add_review(record["id"], "inconclusive", examined=False)
    add_review(record["id"], "pain_signs", diagnosis="Sole ulcer")
    server.request("PATCH", "/v1/me", farm.vet, json={"name": "Renamed"})
    reviews = server.list_items(f"{path}/reviews", farm.farmer)
    assert [[review[name] for name in ("confirms", "examined", "diagnosis", "person_name")] for review in reviews] == [
        [True, False, None, "A vet"],
        [False, True, "Sole ulcer", "A vet"],
    ]
    assert server.get(path, farm.farmer).json() == record | {
        "review_verdict": "pain_signs",
        "effective_verdict": "pain_signs",
        "verdict_source": "examination",
    }
