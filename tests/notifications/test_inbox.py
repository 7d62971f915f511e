from concurrent.futures import ThreadPoolExecutor, wait

from sqlalchemy import select

from support.events import get_person_id, publish_alerts
from support.server import parse_problem_response
from wince_api.database.tables import InboxItem, get_current_time


def list_inbox(server, key, *fields, **params):
    return [tuple(item[field] for field in fields) for item in server.list_items("/v1/inbox", key, **params)]


def mark_read(server, key, **body):
    return server.request("POST", "/v1/inbox/read", key, json=body).json()["unread_count"]


def test_read_state_belongs_to_each_person(server, farm):
    assessment_ids = publish_alerts(server, farm, ["1", "2", "3", "4"])
    fourth, third, _, first = server.list_items("/v1/inbox", farm.vet)
    assert mark_read(server, farm.admin, ids=[first["id"]]) == 4
    assert mark_read(server, farm.vet, ids=[first["id"], "unknown"]) == 3
    assert mark_read(server, farm.vet, assessment_id=assessment_ids[1]) == 2
    assert mark_read(server, farm.vet, until=third["created_at"]) == 1
    assert mark_read(server, farm.vet, ids=[first["id"]], read=False) == 2
    assert list_inbox(server, farm.vet, "id", unread=True) == [(fourth["id"],), (first["id"],)]
    response = server.request("POST", "/v1/inbox/read", farm.vet, json={})
    assert parse_problem_response(response) == (422, "invalid_request")


def test_long_poll_returns_when_another_process_adds_an_item(server, farm):
    status = server.get("/v1/inbox/status", farm.vet, wait=60).json()
    assert server.get("/v1/inbox/status", farm.vet, version=status["version"], wait=0.1).json() == status
    with ThreadPoolExecutor() as executor:
        future = executor.submit(server.get, "/v1/inbox/status", farm.vet, version=status["version"], wait=60)
        assert wait([future], timeout=1).not_done
        publish_alerts(server, farm, ["7"])
        changed_status = future.result(timeout=30).json()
    assert (changed_status["unread_count"], changed_status["version"] == status["version"]) == (1, False)


def test_batch_is_summarized_and_a_backlog_has_no_result_items(server, farm):
    assessment_ids = publish_alerts(server, farm, [str(index) for index in range(60)])
    assert server.get("/v1/inbox/status", farm.farmer).json()["unread_count"] == 42
    assert list_inbox(server, farm.farmer, "title", "summarized_count", limit=2) == [
        (f"40 more alerts at {farm.name}", 40),
        (f"40 more results at {farm.name}", 40),
    ]
    assert server.request("DELETE", f"/v1/assessments/{assessment_ids[-1]}", farm.farmer).is_success
    [(body, summarized_count)] = list_inbox(server, farm.vet, "body", "summarized_count", limit=1)
    assert (body.startswith("Latest animals: 58, 57,"), summarized_count) == (True, 39)

    assert mark_read(server, farm.farmer, until="2100-01-01T00:00:00Z") == 0
    publish_alerts(server, farm, ["backlog"], raises_alerts=False)
    assert list_inbox(server, farm.farmer, "kind", "animal", unread=True) == [("alert", "backlog")]


def test_removed_member_keeps_only_their_other_farms_items(server, farm):
    other_farm = server.create_farm()
    key = server.create_key(farm.name, other_farm.name, role="vet")
    publish_alerts(server, farm, ["1"])
    publish_alerts(server, other_farm, ["2"])
    assert list_inbox(server, key, "animal", farm=farm.name) == [("1",)]
    server.request("DELETE", f"/v1/farms/{farm.name}/members/{get_person_id(server, key)}", farm.admin)
    assert list_inbox(server, key, "farm") == [(other_farm.name,)]
    assert server.get("/v1/inbox/status", key).json()["unread_count"] == 1


def add_review(server, key, assessment_id, **fields):
    body = {"verdict": "pain_signs", "examined": True, "saw_verdict_first": True} | fields
    return server.request("POST", f"/v1/assessments/{assessment_id}/reviews", key, json=body).json()


def test_every_reply_and_retraction_reaches_the_farmer(server, farm, photo):
    other_vet = server.create_key(farm.name, role="vet")
    assessment_id = server.upload(photo, farm.farmer, animal="7", concern="Off her feed").json()["id"]
    add_review(server, farm.vet, assessment_id, examined=False)
    dose = add_review(server, farm.vet, assessment_id, examined=False, notes="Give 15 ml")
    assert [(kind, "Give 15 ml" in body) for kind, body in list_inbox(server, farm.farmer, "kind", "body")][:2] == [
        ("reply", True),
        ("reply", False),
    ]
    server.request("POST", f"/v1/reviews/{dose['id']}/retract", farm.vet, json={"reason": "Wrong cow"})
    retraction, reply = server.list_items("/v1/inbox", farm.farmer, limit=2)
    assert (retraction["kind"], "Wrong cow" in retraction["body"]) == ("retraction", True)
    assert (reply["is_settled"], reply["link"]) == (True, f"/#/assessments/{assessment_id}?review={dose['id']}")
    assert set(list_inbox(server, farm.farmer, "kind")) == {("result",), ("alert",), ("reply",), ("retraction",)}
    assert list_inbox(server, farm.vet, "kind") == list_inbox(server, other_vet, "kind") == [("alert",), ("concern",)]


def test_due_recheck_links_to_its_case_until_it_is_closed(server, farm, photo):
    assessment_id = server.upload(photo, farm.farmer, animal="7").json()["id"]
    add_review(server, farm.vet, assessment_id, treatment="An NSAID")
    [case] = server.list_items("/v1/cases", farm.farmer)
    assert ("recheck_due",) not in list_inbox(server, farm.farmer, "kind")
    recheck_at = get_current_time().isoformat()
    server.request("POST", f"/v1/cases/{case['id']}/recheck", farm.vet, json={"recheck_at": recheck_at})

    def list_rechecks():
        items = list_inbox(server, farm.farmer, "kind", "link", "is_settled")
        return [item[1:] for item in items if item[0] == "recheck_due"]

    assert list_rechecks() == [(f"/#/cases/{case['id']}", False)]
    server.request("POST", f"/v1/cases/{case['id']}/close", farm.farmer, json={"outcome": "recovered"})
    assert list_rechecks() == [(f"/#/cases/{case['id']}", True)]
    assert "Case closed: recovered" in server.list_items("/v1/inbox", farm.vet)[0]["body"]


def test_items_follow_retagging_deletion_and_purging(server, farm, photo):
    assessment_id = server.upload(photo, farm.farmer, animal="7").json()["id"]
    add_review(server, farm.vet, assessment_id, verdict="no_pain_signs", notes="Private words")
    path = f"/v1/assessments/{assessment_id}"

    def request_and_list_tags(method, path, **options):
        assert server.request(method, path, farm.admin, **options).is_success
        return list_inbox(server, farm.farmer, "animal")

    assert request_and_list_tags("PATCH", path, json={"animal": "8"}) == [("8",), ("8",)]
    assert request_and_list_tags("DELETE", path) == []
    assert server.get("/v1/inbox/status", farm.farmer).json()["unread_count"] == 0
    assert request_and_list_tags("POST", f"{path}/restore") == [("8",), ("8",)]
    assert request_and_list_tags("DELETE", path, params={"purge": True}) == []
    with server.sessions() as session:
        assert session.scalars(select(InboxItem).filter_by(assessment_id=assessment_id)).all() == []
