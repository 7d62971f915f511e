"""Cases, from the first capture to the outcome, and the pages that follow them."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

EXAMINATION = {"verdict": "pain_signs", "examined": True, "saw_verdict_first": True}


def expect_banner(session, text):
    expect(session.page.locator(".banner")).to_contain_text(text)


@pytest.mark.embedded
@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_case_from_filming_to_closing(
    server, farm, open_session, positive_photo, negative_photo, browser_name, tmp_path
):
    farmer = open_session("phone", browser_name=browser_name).sign_in(farm.farmer)
    vet = open_session("desktop", browser_name=browser_name).sign_in(farm.vet)
    check_page = (lambda session, name: session.check_page(name)) if browser_name == "chromium" else lambda *_: None
    vet.expect_text("Nobody is on the list")

    farmer.record_capture(positive_photo, tag="7", concern="Off her feed")
    expect_banner(farmer, "Signs of pain")
    vet.expect_text("Signs of pain in animal 7")
    expect(vet.page.locator(".rows .chip")).to_have_text(["Signs of pain", "Farmer's concern", "Alert"])
    expect(vet.page.locator(".rows .thumbnail img")).to_have_js_property("naturalWidth", 160)
    check_page(vet, "cases")
    vet.get_link("Off her feed").click()
    vet.expect_text("Unanswered alert")
    check_page(vet, "case-open")
    vet.get_button("Acknowledge").click()
    expect(vet.page.locator(".alert")).to_have_count(0)
    assert server.list_items("/v1/alerts", farm.vet, open=True) == []

    vet.page.get_by_role("radio", name="Signs of pain", exact=True).check()
    vet.page.get_by_label("Diagnosis").fill("Sole ulcer")
    vet.page.get_by_label("Treatment", exact=True).fill("Trim and an NSAID")
    vet.page.get_by_role("button", name="Save", exact=True).click()
    expect_banner(vet, "Under treatment")
    expect_banner(farmer, "Vet: Signs of pain")
    farmer.expect_text("Treatment: Trim and an NSAID")

    [case] = server.list_items("/v1/cases", farm.vet)
    recheck = {"recheck_at": datetime.now(UTC).isoformat()}  # The page offers no date before tomorrow.
    assert server.request("POST", f"/v1/cases/{case['id']}/recheck", farm.vet, json=recheck).is_success
    farmer.get_link("A recheck is due").click()
    farmer.page.locator(".inbox-item", has_text="Recheck,").get_by_role("link").click()
    expect_banner(farmer, "Recheck due")
    check_page(farmer, "case-recheck-due")
    farmer.get_link("Film again").click()
    expect(farmer.page.get_by_label("Tag", exact=True)).to_have_value("7")
    recheck_photo = shutil.copy(negative_photo, tmp_path)  # A picked file is filed at its modification time.
    farmer.page.get_by_label("Pick a file").set_input_files(recheck_photo)
    expect_banner(farmer, "No signs of pain seen")

    expect(vet.page.locator(".comparison .chip")).to_have_text(["Vet: Signs of pain", "No signs of pain seen"])
    check_page(vet, "case-before-and-after")
    vet.page.get_by_text("Close the case").click()
    vet.page.get_by_label("Outcome").select_option("Recovered")
    vet.get_button("Close with this outcome").click()
    expect_banner(vet, "Closed: Recovered")
    vet.get_link("Cases").click()
    vet.expect_text("Nobody is on the list")
    vet.get_link("Closed").click()
    expect(vet.page.locator(".rows .chip")).to_have_text(["Closed: Recovered"])


@pytest.mark.embedded
def test_recheck_date_recovery_and_reopening(server, farm, open_session, photo):
    server.request("PATCH", f"/v1/farms/{farm.name}", farm.farmer, json={"time_zone": "Pacific/Auckland"})
    url = server.upload(photo, farm.farmer, animal="7").headers["location"]
    server.request("POST", f"{url}/reviews", farm.vet, json=EXAMINATION | {"treatment": "An NSAID"})
    [case] = server.list_items("/v1/cases", farm.vet)
    vet = open_session().sign_in(farm.vet)
    vet.open_route(f"cases/{case['id']}")
    vet.page.get_by_text("Change the recheck date").click()
    vet.page.get_by_label("New date").fill("2090-07-01")
    vet.get_button("Save the date").click()
    expect(vet.page.locator(".facts")).to_contain_text("1 Jul 2090")
    assert server.list_items("/v1/cases", farm.vet)[0]["recheck_at"] == "2090-06-30T17:00:00Z"

    vet.page.get_by_role("radio", name="No signs of pain seen").check()
    vet.page.get_by_role("button", name="Save", exact=True).click()
    expect_banner(vet, "Closed: Recovered")
    assert server.get(url, farm.vet).json()["effective_verdict"] == "pain_signs"
    vet.check_page("case-closed")
    vet.page.get_by_text("Reopen the case").click()
    vet.get_button("Retract the outcome").click()
    expect_banner(vet, "Under treatment")


@pytest.mark.embedded
def test_list_drops_a_case_that_another_person_closed(server, farm, open_session, photo):
    server.upload(photo, farm.farmer, animal="7", concern="Lame")
    [case] = server.list_items("/v1/cases", farm.vet)
    vet = open_session()
    vet.page.clock.install()
    vet.sign_in(farm.vet).expect_text("Lame")
    vet.page.route("**/v1/attention*", lambda route: route.abort())
    vet.page.clock.fast_forward(20_000)
    vet.expect_text("This page may be out of date")
    server.request("POST", f"/v1/cases/{case['id']}/close", farm.farmer, json={"outcome": "sold"})
    vet.page.unroute("**/v1/attention*")
    vet.page.clock.fast_forward(20_000)
    vet.expect_text("Nobody is on the list")
    expect(vet.page.get_by_text("out of date")).to_have_count(0)


@pytest.mark.embedded
def test_animal_page_and_trend_follow_the_effective_verdict(server, farm, open_session, positive_photo, photo):
    earlier_time = (datetime.now(UTC) - timedelta(days=3)).isoformat()
    earlier_url = server.upload(positive_photo, farm.farmer, animal="7", captured_at=earlier_time).headers["location"]
    overruling = {"verdict": "no_pain_signs", "examined": False, "saw_verdict_first": True}
    server.request("POST", f"{earlier_url}/reviews", farm.vet, json=overruling)
    latest = server.upload(photo, farm.farmer, animal="7").json()
    mastitis = EXAMINATION | {"diagnosis": "Mastitis"}
    server.request("POST", f"/v1/assessments/{latest['id']}/reviews", farm.vet, json=mastitis)
    server.request("POST", f"{earlier_url}/reviews", farm.vet, json=overruling)
    farmer = open_session().sign_in(farm.farmer)
    farmer.open_route(f"animals/{latest['animal_id']}")
    expect_banner(farmer, "Open case: Signs of pain")
    expect(farmer.page.locator(".facts").first).to_contain_text("Mastitis")
    trend = farmer.page.locator(".screen-only .trend")
    assert [trend.locator(f".mark.{verdict}").count() for verdict in ("pain_signs", "no_pain_signs")] == [0, 1]


@pytest.mark.embedded
def test_herd_import_search_details_and_report(server, farm, open_session, positive_photo, negative_photo, tmp_path):
    (herd_list := tmp_path / "herd.csv").write_text("Beast,Name,Pen\nUK0042,Bramble,A\nUK0043,Dot,A\nUK0044,Fern,\n")
    farmer = open_session().sign_in(farm.farmer)
    farmer.get_link("Animals").click()
    farmer.get_link("Import").click()
    farmer.page.get_by_label("Herd list, as CSV or xlsx").set_input_files(herd_list)
    farmer.get_button("Import").click()
    farmer.page.get_by_label("Tag column").select_option(label="Beast")
    farmer.check_page("import")
    farmer.get_button("Import").click()
    farmer.expect_text("3 added")
    server.upload(positive_photo, farm.farmer, animal="UK0042")
    server.upload(negative_photo, farm.farmer, animal="UK0043")

    farmer.get_link("Animals").click()
    for query, expected_title in (("bram", "UK0042 Bramble"), ("044", "UK0044 Fern")):
        farmer.page.get_by_label("Name or tag").fill(query)
        farmer.get_button("Search").click()
        expect(farmer.page.locator(".rows b")).to_have_text([expected_title])
    farmer.get_link("Fern").click()
    farmer.page.get_by_text("Edit the details").click()
    farmer.page.get_by_label("Pen").fill("B")
    farmer.page.get_by_label("Born").fill("2021-03-04")
    farmer.get_button("Save the details").click()
    farmer.expect_text("4 Mar 2021")

    farmer.get_link("Cases").click()
    farmer.get_link("Herd report").click()
    expect(farmer.page.locator(".figures b")).to_have_text(["1", "0", "None yet", "1"])
    expect(farmer.page.get_by_role("row", name="A 1 of 2 50%")).to_be_visible()
    expect(farmer.page.get_by_role("row", name="UK0044, Fern B Never")).to_be_visible()
    farmer.check_page("report")


@pytest.mark.embedded
def test_refresh_keeps_the_pages_that_were_shown(server, farm, open_session):
    herd_list = "tag\n" + "".join(f"A{index:02}\n" for index in range(60))
    server.request("POST", f"/v1/farms/{farm.name}/herd-list", farm.farmer, content=herd_list)
    farmer = open_session().sign_in(farm.farmer)
    farmer.get_link("Animals").click()
    farmer.get_button("Show more").click()
    expect(farmer.page.locator(".rows li")).to_have_count(60)
    server.request("POST", "/v1/animals", farm.farmer, json={"tag": "B"})
    farmer.page.evaluate("dispatchEvent(new Event('online'))")  # Triggers a refresh.
    expect(farmer.page.locator(".rows li")).to_have_count(61)
