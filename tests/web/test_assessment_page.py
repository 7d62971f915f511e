"""The review form, and the corrections on an assessment's page."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.embedded


@pytest.fixture
def open_assessment(server, farm, open_session):
    """A function that uploads `path`, and returns a session of `key` on its page, with its API path."""

    def upload_and_open(path, key, device="desktop"):
        url = server.upload(path, farm.farmer, animal="7").headers["location"]
        session = open_session(device).sign_in(key)
        session.open_route(url.removeprefix("/v1/"))
        return session, url

    return upload_and_open


def save_and_lose_response(session):
    session.page.route("**/reviews", lambda route: (route.fetch(), route.abort()), times=1)
    session.get_button("Save the review").click()
    session.expect_text("cannot be reached")


def test_lost_response_and_reload_keep_the_draft_and_record_one_dose(server, farm, open_assessment, photo):
    vet, url = open_assessment(photo, farm.vet)
    verdict, examined = vet.page.get_by_role("radio").first, vet.page.get_by_label("I examined the animal")

    def list_treatments():
        return [review["treatment"] for review in server.list_items(f"{url}/reviews", farm.vet)]

    verdict.check()
    examined.check()
    vet.page.get_by_label("Treatment", exact=True).fill("15 ml")
    save_and_lose_response(vet)
    vet.page.reload()
    expect(verdict).to_be_checked()
    expect(examined).to_be_checked()
    vet.get_button("Save the review").click()
    vet.expect_text("was not added again")
    assert list_treatments() == ["15 ml"]

    # A second, identical dose is recorded. Editing it after a lost response needs a confirmation.
    verdict.check()
    examined.check()
    vet.page.get_by_label("Treatment", exact=True).fill("15 ml")
    save_and_lose_response(vet)
    vet.page.get_by_label("Treatment", exact=True).fill("15 ml, under the skin")
    vet.get_button("Save the review").click()
    vet.expect_text("An earlier version of this was already saved")
    assert list_treatments() == ["15 ml", "15 ml"]


def test_ctrl_enter_submits_only_the_focused_form(server, farm, open_assessment, photo):
    vet, url = open_assessment(photo, farm.vet)
    vet.page.get_by_role("radio").first.check()
    vet.page.get_by_text("Correct the tag").click()
    vet.page.keyboard.press("Control+Enter")
    vet.page.get_by_label("The right tag").fill("8")
    vet.page.keyboard.press("Control+Enter")
    expect(vet.page.locator("h1 a")).to_have_text("8")
    assert server.list_items(f"{url}/reviews", farm.vet) == []


def test_banner_follows_reviews_notes_and_retractions(farm, open_assessment, negative_photo):
    vet, _ = open_assessment(negative_photo, farm.vet)
    banner, reviews = vet.page.locator(".banner"), vet.page.locator(".review")
    expect(banner).to_contain_text("No signs of pain seen")
    for review_count, keys in enumerate((["1", "e"], ["3"], ["4"]), start=1):
        for key in keys:
            vet.page.keyboard.press(key)
        vet.page.get_by_label("Notes").fill(f"Entry {review_count}")
        vet.page.keyboard.press("Control+Enter")
        expect(reviews).to_have_count(review_count)
        vet.expect_text("Saved.")
        expect(banner).to_contain_text("Vet: Signs of pain")
        banner.click()
    expect(reviews.first).to_contain_text("added a note")

    reviews.last.get_by_text("Retract", exact=True).click()
    reviews.last.get_by_label("Reason").fill("Wrong animal")
    reviews.last.get_by_role("button").click()
    expect(banner).to_contain_text("No signs of pain seen")
    expect(reviews.last).to_contain_text("Wrong animal")
    vet.check_page("review-retracted")


def test_overlay_is_shown_without_its_verdict_strip(farm, open_assessment, negative_photo):
    farmer, _ = open_assessment(negative_photo, farm.farmer, "phone")
    measure_hidden_rows = """(image) => {
        const { width, height } = image.getBoundingClientRect();
        const hiddenRowCount = Math.round(image.naturalHeight - height * image.naturalWidth / width);
        return [hiddenRowCount, getComputedStyle(image).objectPosition];
    }"""
    assert farmer.page.locator(".overlay .cropped").evaluate(measure_hidden_rows) == [44, "50% 100%"]
    farmer.get_button("The most telling frame").click()
    assert farmer.page.locator("dialog img").evaluate(measure_hidden_rows) == [44, "50% 100%"]
    farmer.check_page("enlarged")


def test_capture_is_corrected_deleted_and_restored(server, farm, open_assessment, photo):
    farmer, url = open_assessment(photo, farm.farmer, "phone")
    farmer.page.get_by_text("Add a concern").click()
    farmer.page.get_by_label("What worries you?").fill("Lame")
    farmer.get_button("Save the concern").click()
    farmer.expect_text("Open case: Farmer's concern")
    farmer.page.get_by_text("Correct the species").click()
    farmer.page.get_by_label("The right species").select_option("Sheep")
    farmer.get_button("Save and assess again").click()
    expect(farmer.page.locator("h1")).to_contain_text("sheep")

    farmer.page.get_by_text("Delete", exact=True).click()
    farmer.get_button("Delete this capture").click()
    expect(farmer.get_button("Restore")).to_be_visible()
    assert server.get(url, farm.farmer).status_code == 404
    farmer.check_page("deleted")
    farmer.get_button("Restore").click()
    farmer.expect_text("The farmer's concern: Lame")
    assert server.get(url, farm.farmer).json()["result"]["species"] == "sheep"

    server.request("DELETE", url, farm.admin)
    farmer.page.evaluate("dispatchEvent(new Event('online'))")  # Triggers a refresh.
    farmer.expect_text("That is not here")
