import csv
import io
from urllib.parse import urlsplit

import jsonschema_rs

from wince_api.exports.dataset import export_dataset

EVENTS_PATH = "/v1/exports/attention-events"


def describe_object(required, **properties):
    return {"type": "object", "required": required.split(), "properties": properties, "additionalProperties": False}


# The constraints that ICAR ADE's icarAttentionEventCollection, and the schemas that it references, put on these fields.
STRING, URI, TIME = {"type": "string"}, {"type": "string", "format": "uri"}, {"type": "string", "format": "date-time"}
IDENTIFIER = describe_object("scheme id", scheme=STRING, id=STRING)
EVENT = describe_object(
    "resourceType animal category causes",
    resourceType={"const": "icarAttentionEventResource"},
    id=STRING,
    meta=describe_object(
        "source modified", source=URI, sourceId=STRING, isDeleted={"type": "boolean"}, created=TIME, modified=TIME
    ),
    animal=IDENTIFIER,
    location=IDENTIFIER,
    eventDateTime=TIME,
    category={"enum": ["Behaviour", "Environment", "Health", "Other"]},
    causes={"type": "array", "minItems": 1, "items": {"const": "Health"}},
    priority={"enum": ["Informational", "Normal", "Urgent", "Critical"]},
    deviceAttentionScore={"type": "number"},
)
COLLECTION = describe_object("", view=describe_object("", next=URI), member={"type": "array", "items": EVENT})


def list_events(server, key, **params):
    """Return the events of every page, each of which must conform to ICAR's schema."""
    events, path = [], EVENTS_PATH
    while True:
        page = server.get(path, key, **params).json()
        jsonschema_rs.validate(COLLECTION, page, validate_formats=True)
        events += page["member"]
        if "next" not in page["view"]:
            return events
        assert page["view"]["next"].startswith(server.address)
        path, params = page["view"]["next"].removeprefix(server.address), {}


def test_csv_export_escapes_formulas(server, farm, create_assessment, add_review):
    add_review(create_assessment("=1+1", 0, concern="@SUM(A1);-2\n+3"), "pain_signs", notes='"=HYPERLINK("x")')
    [row] = csv.DictReader(io.StringIO(server.get("/v1/exports/assessments.csv", farm.vet).content.decode("utf-8-sig")))
    assert (row["animal"], row["concern"], row["review_notes"]) == ("'=1+1", "'@SUM(A1);'-2\n'+3", '\'"=HYPERLINK("x")')


def test_positive_effective_verdicts_are_exported_as_attention_events(server, farm, create_assessment, positive_photo):
    server.request("POST", "/v1/animals", farm.farmer, json={"tag": "9", "eid": "982 000000000009"})
    score = server.upload(positive_photo, farm.farmer, animal="9").json()["result"]["score"]
    create_assessment("negative", 0)
    create_assessment(None, 1, "pain_signs")
    create_assessment("982 000123456789", 2, "pain_signs")
    create_assessment("UK 12", 3, "pain_signs")
    events = list_events(server, farm.vet, limit=1)
    assert [(event["animal"], event.get("deviceAttentionScore")) for event in events] == [
        ({"scheme": "std.iso.11785", "id": "982000000000009"}, score),
        ({"scheme": "std.iso.11785", "id": "982000123456789"}, None),
        ({"scheme": "wince.tag", "id": "UK 12"}, None),
    ]
    assert list_events(server, farm.vet, animal="uk12") == events[2:]
    proxied_page = server.request("GET", EVENTS_PATH, farm.vet, {"X-Forwarded-Proto": "https"}, params={"limit": 1})
    assert urlsplit(proxied_page.json()["view"]["next"]).scheme == "https"


def test_incremental_client_learns_of_each_withdrawal_and_reinstatement(server, farm, create_assessment, add_review):
    create_assessment("unchanged", 2, "pain_signs")
    assessment_id = create_assessment("7", 1, "pain_signs")
    path, checkpoints = f"/v1/assessments/{assessment_id}", [list_events(server, farm.vet)[0]["meta"]["modified"]]

    def is_deleted_after(response):
        assert response.is_success
        [event] = list_events(server, farm.vet, **{"meta-modified-from": checkpoints[-1]})
        assert (event["id"], event["meta"]["modified"] > checkpoints[-1]) == (assessment_id, True)
        checkpoints.append(event["meta"]["modified"])
        return event["meta"]["isDeleted"]

    assert is_deleted_after(review := add_review(assessment_id, "no_pain_signs"))
    assert is_deleted_after(add_review(assessment_id, "pain_signs", examined=False))
    assert not is_deleted_after(server.request("POST", f"/v1/reviews/{review.json()['id']}/retract", farm.vet, json={}))
    assert is_deleted_after(server.request("DELETE", path, farm.farmer))
    assert not is_deleted_after(server.request("POST", f"{path}/restore", farm.farmer))
    assert is_deleted_after(server.request("PATCH", path, farm.farmer, json={"animal": None}))


def test_csv_and_dataset_keep_the_examination_after_later_entries(
    server, farm, create_assessment, add_review, tmp_path
):
    server.request("PUT", f"/v1/farms/{farm.name}/training-consent", farm.farmer, json={"shares_for_training": True})
    assessment_id = create_assessment("7", 0)
    add_review(assessment_id, "pain_signs", diagnosis="Mastitis", treatment="An NSAID")
    add_review(assessment_id, "no_pain_signs", examined=False)
    mistake = add_review(assessment_id, "no_pain_signs", diagnosis="Healthy").json()
    server.request("POST", f"/v1/reviews/{mistake['id']}/retract", farm.vet, json={})
    add_review(assessment_id, None, examined=False, notes="Eating again")
    [row] = csv.DictReader(io.StringIO(server.get("/v1/exports/assessments.csv", farm.vet).content.decode("utf-8-sig")))
    columns = ["effective_verdict", "review_diagnosis", "review_treatment", "review_notes"]
    assert [row[column] for column in columns] == ["pain_signs", "Mastitis", "An NSAID", "Eating again"]

    export_dataset(server.sessions, server.store, "cattle", tmp_path / "dataset")
    label_rows = csv.DictReader((tmp_path / "dataset/labels.csv").read_text("utf-8-sig").splitlines())
    assert [(row["label"], row["examined"]) for row in label_rows if row["farm"] == farm.name] == [("pain", "1")]
