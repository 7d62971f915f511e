import csv
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from support.browser import AXE_SCRIPT, DEVICES
from support.polling import wait_until
from wince_api.database import tables

TAG, NOTE = "<b>7</b>&amp;", '<img src=x onerror="document.title=1"> Off her feed'


@pytest.mark.parametrize("device", DEVICES)
def test_capture_review_and_reply_end_to_end(server, farm, open_session, positive_clip, device):
    farmer, vet = open_session(device).sign_in(farm.farmer), open_session(device).sign_in(farm.vet)
    farmer.check_page("capture")
    vet.expect_text("Nobody is on the list")
    vet.check_page("cases-empty")

    farmer.submit_capture(positive_clip, TAG, NOTE)
    expect(farmer.page.get_by_role("heading", name="Signs of pain")).to_be_visible()
    farmer.check_page("result")
    expect(farmer.page.locator("#notices")).to_be_hidden()
    expect(farmer.page.locator(".regions img")).to_have_count(3)
    last_line = farmer.page.get_by_text("no dairy cow with a diagnosis").bounding_box()
    assert last_line["y"] + last_line["height"] <= DEVICES[device]["viewport"]["height"] - 56 * (device == "phone")

    vet.get_link(NOTE).click()
    vet.expect_text("No vet has examined it")
    vet.page.locator(".rows").get_by_role("link", name="Signs of pain").click()
    vet.page.get_by_label("Eyes timeline").fill("2")
    wait_until(lambda: vet.page.evaluate("document.querySelector('video')?.currentTime") == 2)
    expect(vet.page.locator("video")).to_be_visible()
    vet.page.locator(".banner").click()
    for key in ("1", "e", "Tab", "Tab", *"Ulcer", "Tab", *"<i>Trim", "Control+Enter"):
        vet.page.keyboard.press(key)
    vet.expect_text("Treatment: <i>Trim")
    vet.get_button("Show heat maps").click()
    vet.expect_text("Orange raised")
    vet.check_page("assessment")
    [record] = server.list_items("/v1/assessments", farm.vet)
    [review] = server.list_items(f"/v1/assessments/{record['id']}/reviews", farm.vet)
    assert (review["verdict"], review["examined"], review["diagnosis"]) == ("pain_signs", True, "Ulcer")
    assert (record["animal"], record["concern"]) == (TAG, NOTE)

    farmer.get_link("History").click()
    farmer.expect_text("Vet: Signs of pain")
    farmer.check_page("history")
    farmer.get_link(TAG).click()
    farmer.expect_text("Treatment: <i>Trim")
    farmer.get_link("Check").click()
    farmer.get_button(TAG).click()
    expect(farmer.page.get_by_label("Tag", exact=True)).to_have_value(TAG)
    assert [session.page.locator("main img[src=x], main i").count() for session in (farmer, vet)] == [0, 0]
    assert vet.page.evaluate("document.querySelector('video').currentTime") == 2


@pytest.mark.embedded
def test_inconclusive_and_failed_results_show_next_step(server, farm, open_session, photo, tmp_path):
    phone = open_session().sign_in(farm.farmer)
    phone.get_link("History").click()
    phone.expect_text("No assessments yet")
    phone.check_page("history-empty")
    phone.get_link("Check an animal").click()
    phone.submit_capture(photo, "0042")
    phone.expect_text("No face was found")
    phone.check_page("result-inconclusive")
    phone.get_link("Film again").click()
    expect(phone.page.get_by_label("Tag", exact=True)).to_have_value("0042")

    (tmp_path / "cut.jpg").write_bytes(photo.read_bytes()[:1000])
    phone.submit_capture(tmp_path / "cut.jpg", "0042")
    phone.expect_text("The file is cut off")
    phone.check_page("result-failed")
    server.update_row(tables.Assessment, phone.page.url.split("/")[-1], status="running")
    phone.page.reload()
    phone.expect_text("is looking at it")
    phone.check_page("result-loading", wait_for_load=False)
    phone.open_route("assessments/none")
    phone.expect_text("That is not here")
    phone.check_page("not-found")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.embedded
def test_animal_page_printed_report_and_csv_export(
    server, farm, open_session, negative_photo, positive_photo, device, tmp_path
):
    for days, path in ((9, negative_photo), (6, negative_photo), (4, negative_photo), (1, positive_photo)):
        moment = (datetime.now(UTC) - timedelta(days=days)).isoformat()
        latest = server.upload(path, farm.farmer, animal="0042", captured_at=moment).json()
    review = {"verdict": "pain_signs", "examined": True, "saw_verdict_first": True, "treatment": "An NSAID"}
    server.request("POST", f"/v1/assessments/{latest['id']}/reviews", farm.vet, json=review)
    vet = open_session(device).sign_in(farm.vet)
    vet.get_link("Animals").click()
    vet.check_page("animals")
    vet.get_link("0042").click()
    vet.expect_text("above its usual")
    expect(vet.page.locator(".screen-only .trend .treatment")).to_have_count(1)
    expect(vet.page.locator(".comparison .chip")).to_have_text(["No signs of pain seen", "Vet: Signs of pain"])
    vet.check_page("animal")
    vet.page.emulate_media(media="print")
    expect(vet.get_link("History")).to_be_hidden()
    vet.expect_text("not a diagnosis")
    vet.check_page("animal-printed")
    vet.page.emulate_media(media="screen")

    vet.open_route("history?animal=0042")
    vet.page.get_by_label("Verdict").select_option("No signs of pain seen")  # The filter is set, but not applied.
    with vet.page.expect_download() as download:
        vet.get_button("Export CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["verdict"] for row in rows] == ["no_pain_signs"] * 3
    expect(vet.page.locator(".rows li")).to_have_count(3)
    vet.check_page("history-filtered")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.embedded
def test_rating_hides_result_and_records_prior_exposure(server, farm, open_session, positive_photo, device):
    url = server.upload(positive_photo, farm.farmer, animal="7").headers["location"]
    units = [unit["name"] for unit in server.list_items("/v1/scales")[2]["units"]]
    other_rating = {"scale": "cattle", "scores": dict.fromkeys(units, 2)}
    assert server.request(
        "POST", f"{url}/scores", server.create_key(farm.name, role="vet"), json=other_rating
    ).is_success
    vet = open_session(device).sign_in(farm.vet)
    vet.expect_text("Signs of pain")
    vet.get_link("Score").click()
    vet.check_page("scoring-queue")
    vet.get_link("Cattle").click()
    vet.expect_text("1 score by others")
    vet.check_page("scoring")
    assert not re.search("Signs of pain|Wince:", vet.page.inner_text("body"))
    expect(vet.page.get_by_label("I already knew")).not_to_be_checked()
    for index, group in enumerate(vet.page.locator("fieldset").all()):
        group.get_by_role("radio").nth(1 if index else 3).check()
    vet.get_button("Save the scores").click()
    vet.expect_text("Wince: Signs of pain")
    vet.check_page("scored")
    own_rating = server.list_items(f"{url}/scores", farm.vet)[1]
    assert (list(own_rating["scores"].values()), own_rating["saw_verdict_first"]) == ([None, 1, 1, 1, 1, 1, 1], True)

    vet.open_route(f"score-animal/{server.get(url, farm.vet).json()['animal_id']}")
    vet.page.get_by_label("Scale").select_option("Feline Grimace Scale")
    for group in vet.page.locator("fieldset").all():
        group.get_by_role("radio").first.check()
    vet.get_button("Save the scores").click()
    vet.expect_text("By the scale's rule")
    vet.check_page("animal-scored")


def test_axe_is_installed():
    if not AXE_SCRIPT.exists():
        pytest.skip("needs axe-core, which `make lint` installs, to check each page's accessibility")
    assert "axe" in AXE_SCRIPT.read_text()[:100]


@pytest.mark.embedded
def test_initial_load_is_small_and_app_is_installable(server, open_session):
    worker = server.request_anonymously("/app/worker.js")
    files = [server.request_anonymously(name) for name in re.findall(r"'(/[^']*)'", worker.text)]
    assert len(files) > 10
    assert sum(file.num_bytes_downloaded for file in (worker, *files)) < 200_000
    assert "unsafe" not in files[0].headers["content-security-policy"]
    phone = open_session()
    phone.open_route("")
    response = phone.context.new_cdp_session(phone.page).send("Page.getInstallabilityErrors")
    assert {error["errorId"] for error in response["installabilityErrors"]} <= {"in-incognito"}
