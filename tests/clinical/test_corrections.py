"""Animals' identities, corrections of captures, and capture times."""

from datetime import UTC, datetime

import pytest

PAIN, NO_PAIN = "pain_signs", "no_pain_signs"


def correct_capture(clinic, assessment_id, **fields):
    return clinic.send("PATCH", f"/assessments/{assessment_id}", "farmer", **fields)


def list_identities(clinic, **params):
    return sorted((animal["tag"], animal["species"] or "") for animal in clinic.list_items("/animals", **params))


def test_cow_and_sheep_with_one_tag_are_two_animals(clinic):
    clinic.send("POST", "/animals", tag="12", name="Dot")
    clinic.capture("12", NO_PAIN)
    clinic.capture("12", species="sheep")
    animals = {animal["species"]: animal for animal in clinic.list_items("/animals", tag="12")}
    assert (animals["cattle"]["name"], animals["cattle"]["state"]["case"]) == ("Dot", None)
    assert (animals["sheep"]["name"], animals["sheep"]["state"]["case"]["state"]) == (None, "open")
    assert len(clinic.list_items("/assessments", animal_id=animals["sheep"]["id"])) == 1
    assert "species: required" in clinic.request("POST", "/animals", json={"tag": "12"}).json()["detail"]


def test_animals_are_found_by_any_identifier_name_or_part(clinic):
    details = {"name": "Étoile", "eid": "982 000123456789", "pen": "Dry", "birth_date": "2021-03-04"}
    animal = clinic.send("POST", "/animals", tag="UK 0042", **details)
    other = clinic.send("POST", "/animals", tag="7")
    assert details.items() <= animal.items()
    for params in ({"q": "éto"}, {"q": "k00"}, {"q": "6789"}, {"pen": "Dry"}, {"tag": "982000123456789"}):
        assert list_identities(clinic, **params) == [("UK 0042", "")], params
    assert list_identities(clinic, q="%") == []
    assert clinic.get(f"/assessments/{clinic.upload('982000123456789')}")["animal_id"] == animal["id"]
    assert clinic.request("PATCH", f"/animals/{other['id']}", json={"eid": details["eid"]}).status_code == 409
    assert clinic.request("PATCH", f"/animals/{other['id']}", json={"birth_date": "2999-01-01"}).status_code == 422


def test_corrected_tag_moves_the_case_and_removes_only_an_implicit_animal(clinic):
    clinic.send("POST", "/animals", tag="listed")
    assessment_id = clinic.capture("typo")
    for tag in ("listed", "right"):
        assert correct_capture(clinic, assessment_id, animal=tag)["animal"] == tag
    assert list_identities(clinic) == [("listed", ""), ("right", "cattle")]
    for path in ("/cases", "/alerts", "/attention"):
        assert [item["animal"] for item in clinic.list_items(path)] == ["right"]


def test_examination_under_another_tag_answers_no_signs(clinic):
    examined_id, positive_id = clinic.capture("1", NO_PAIN), clinic.capture("2")
    clinic.examine(examined_id, NO_PAIN)
    correct_capture(clinic, examined_id, animal="2")
    assert (clinic.list_case_states(), clinic.list_alerted_ids()) == (["open"], [positive_id])


def test_examination_under_another_tag_ends_no_treatment(clinic):
    clinic.examine(clinic.capture("2", NO_PAIN, days_ago=1), NO_PAIN, treatment="A drench")
    clinic.examine(examined_id := clinic.capture("1", NO_PAIN), NO_PAIN)
    correct_capture(clinic, examined_id, animal="2")
    assert clinic.list_case_states() == ["under_treatment"]


@pytest.mark.parametrize(
    ("listed_species", "expected_animals"), [(None, [("1", "sheep")]), ("cattle", [("1", "cattle"), ("1", "sheep")])]
)
def test_corrected_species_is_assessed_again(clinic, listed_species, expected_animals):
    clinic.send("POST", "/animals", tag="1", species=listed_species)
    assessment_id = clinic.capture("1")
    clinic.rescore(assessment_id, PAIN)
    record = correct_capture(clinic, assessment_id, species="Sheep")
    assert (record["status"], record["result"], record["effective_verdict"]) == ("queued", None, None)
    assert clinic.list_case_states() == clinic.list_items("/alerts") == []
    clinic.assess(assessment_id, NO_PAIN)
    results = clinic.list_items(f"/assessments/{assessment_id}/results")
    assert [item["result"]["species"] for item in results] == ["sheep"]
    assert list_identities(clinic) == expected_animals


def test_concern_added_afterwards_opens_a_case_even_after_an_examination(clinic):
    clinic.examine(assessment_id := clinic.capture("1", NO_PAIN), NO_PAIN)
    assert correct_capture(clinic, assessment_id, concern="Off her feed")["animal"] == "1"
    assert [(case["state"], case["concern"]) for case in clinic.list_items("/cases")] == [("open", "Off her feed")]
    correct_capture(clinic, assessment_id, concern=None)
    assert clinic.list_case_states() == []


@pytest.mark.parametrize("record_type", ["assessments", "animals"])
def test_deletion_and_restoration_take_the_case_along(clinic, record_type):
    clinic.examine(clinic.capture("1"), treatment="An NSAID")
    path = f"/{record_type}/{clinic.list_items(f'/{record_type}')[0]['id']}"
    clinic.send("DELETE", path, "farmer")
    assert clinic.list_case_states() == []
    clinic.send("POST", f"{path}/restore", "farmer")
    assert clinic.list_case_states() == ["under_treatment"]


@pytest.mark.parametrize(
    ("fields", "metadata_time", "expected_time"),
    [
        ({}, datetime(2024, 7, 1, 18), "2024-07-01T06:00:00Z"),
        ({"time_zone": "America/Chicago"}, datetime(2024, 7, 1, 18), "2024-07-01T23:00:00Z"),
        ({"time_zone": "Unknown/Zone"}, datetime(2024, 1, 1, 18), "2024-01-01T05:00:00Z"),
        ({"file_modified_at": "2024-08-01"}, datetime(2024, 7, 1, 18, tzinfo=UTC), "2024-07-01T18:00:00Z"),
        ({"file_modified_at": "2024-08-01"}, datetime(1970, 1, 1), "2024-08-01T00:00:00Z"),
        ({"captured_at": "2024-09-01"}, datetime(2024, 7, 1, 18), "2024-09-01T00:00:00Z"),
    ],
)
def test_time_without_a_zone_is_in_the_uploaders_or_the_farms(clinic, fields, metadata_time, expected_time):
    clinic.send("PATCH", f"/farms/{clinic.name}", "farmer", time_zone="Pacific/Auckland")
    assessment_id = clinic.assess(clinic.upload("1", None, **fields), NO_PAIN, captured_at=metadata_time)
    assert clinic.get(f"/assessments/{assessment_id}")["captured_at"] == expected_time


def test_farm_adopts_only_the_first_uploads_time_zone(clinic):
    for time_zone in ("Europe/Dublin", "Asia/Tokyo"):
        clinic.upload("1", time_zone=time_zone)
    response = clinic.request("PATCH", f"/farms/{clinic.name}", "farmer", json={"time_zone": "Dublin"})
    assert (response.status_code, clinic.list_items("/farms")[0]["time_zone"]) == (422, "Europe/Dublin")
