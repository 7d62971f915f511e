import os
from datetime import UTC, datetime

import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from support.media import create_test_image

pytestmark = pytest.mark.embedded


def test_capture_form_preserves_farm_species_and_draft(server, farm, open_session, photo):
    server.upload(photo, farm.farmer, animal="s 1", species="sheep")
    key = server.create_key(farm.name, f"Another {farm.name}", role="vet")
    phone = open_session(service_workers="block").sign_in(key)
    phone.get_link("Check").click()
    phone.page.get_by_text("Pick a file").click()
    phone.expect_text("Choose a farm first")
    phone.page.get_by_label("Farm").select_option(label=farm.name)
    phone.page.get_by_label("Tag", exact=True).fill("S1")
    phone.get_link("Animals").click()
    phone.page.go_back()
    expect(phone.page.get_by_label("Species")).to_have_value("sheep")
    phone.page.route("**/links", lambda route: route.abort())
    phone.page.get_by_label("Pick a file").set_input_files(photo)
    phone.expect_text("The pictures need a better signal")
    assert [
        (record["farm"], record["animal"], record["species"]) for record in server.list_items("/v1/assessments", key)
    ] == [(farm.name, "s 1", "sheep")] * 2


def get_form_values(session):
    return tuple(session.page.locator(f"[name={name}]").input_value() for name in ("animal", "species", "concern"))


def test_species_follows_the_whole_tag(server, farm, open_session, photo):
    for tag, species in (("12", "sheep"), ("5", "sheep"), ("5", "cattle")):
        server.upload(photo, farm.farmer, wait=0, animal=tag, species=species)
    phone = open_session().sign_in(farm.farmer)
    tag_input = phone.page.get_by_label("Tag", exact=True)
    expect(phone.page.locator(".tags button")).to_have_text(["5 (cattle)", "5 (sheep)", "12"])
    tag_input.press_sequentially("12")
    assert get_form_values(phone) == ("12", "sheep", "")
    phone.page.reload()
    expect(tag_input).to_have_value("12")
    tag_input.press("End")
    tag_input.press_sequentially("34")
    assert get_form_values(phone) == ("1234", "cattle", "")
    for species in ("sheep", "cattle"):
        phone.get_button(f"5 ({species})").click()
        assert get_form_values(phone) == ("5", species, "")


def test_concern_and_draft_do_not_carry_over_to_another_animal(server, farm, open_session, photo):
    server.upload(photo, farm.farmer, wait=0, animal="8")
    phone = open_session().sign_in(farm.farmer)
    tag_input, concern_input = phone.page.get_by_label("Tag", exact=True), phone.page.get_by_label("Anything worrying")

    def open_capture_page(query=""):
        phone.open_route("sending")
        phone.expect_text("Your captures")
        phone.open_route(f"film{query}")
        return get_form_values(phone)

    concern_input.fill("Lame")
    tag_input.press_sequentially("77")
    assert get_form_values(phone) == ("77", "cattle", "Lame")
    phone.page.get_by_role("button", name="8", exact=True).click()
    assert get_form_values(phone) == ("8", "cattle", "")
    phone.check_page("capture-concern-removed")
    phone.get_button("Put it back").click()
    assert open_capture_page() == ("8", "cattle", "Lame")
    assert open_capture_page(f"?farm={farm.name}&animal=8&species=cattle") == ("8", "cattle", "Lame")
    assert open_capture_page(f"?farm={farm.name}&species=cattle") == ("", "cattle", "")

    link_query = f"?farm={farm.name}&animal=9&species=sheep"
    assert open_capture_page(link_query) == ("9", "sheep", "")
    concern_input.fill("Coughing")
    tag_input.fill("10")
    assert get_form_values(phone) == ("10", "sheep", "")
    assert open_capture_page(link_query) == ("9", "sheep", "")
    phone.submit_capture(photo, "9", "Coughing")
    phone.expect_text("No face was found")
    assert open_capture_page() == ("", "sheep", "")


def test_corrected_tag_leaves_no_quick_pick(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    phone.submit_capture(photo, "71")
    phone.expect_text("No face was found")
    [record] = server.list_items("/v1/assessments", farm.farmer)
    assert server.request("PATCH", f"/v1/assessments/{record['id']}", farm.farmer, json={"animal": "17"}).is_success
    phone.open_route("film")
    expect(phone.page.locator(".tags button")).to_have_text(["17"])


@pytest.mark.parametrize(
    ("exif_tags", "expected_time"),
    [
        ({"DateTimeOriginal": "2024:07:01 06:30:00"}, "2024-07-01T04:30:00Z"),  # The browser's zone is Europe/Berlin.
        ({}, "2024-08-02T10:00:00Z"),
    ],
)
def test_picked_photo_is_filed_at_the_time_it_was_taken(server, farm, open_session, photo, exif_tags, expected_time):
    assert server.request("PATCH", f"/v1/farms/{farm.name}", farm.admin, json={"time_zone": "Asia/Tokyo"}).is_success
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in exif_tags.items()})
    Image.fromarray(create_test_image()).save(photo, exif=exif)
    os.utime(photo, (0, datetime(2024, 8, 2, 10, tzinfo=UTC).timestamp()))
    phone = open_session().sign_in(farm.farmer)
    phone.submit_capture(photo)
    phone.expect_text("No face was found")
    assert [record["captured_at"] for record in server.list_items("/v1/assessments", farm.farmer)] == [expected_time]
