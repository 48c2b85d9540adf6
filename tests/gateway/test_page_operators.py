"""Two operators who share a gateway, each in their own Chromium context."""

import pytest
from playwright.sync_api import expect

from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from tests.support.console_page import click_action, locate_card, open_console_page
from tests.support.gateway_harness import OPERATOR, SECOND_OPERATOR, GatewayHarness


@pytest.fixture
def people(gateway):
    flight = ScriptedFlight()
    alerts = [flight.create_alert(ScriptedTarget(number, x=300 * number)) for number in (1, 2, 3)]
    gateway.publish(*alerts)
    return alerts


@pytest.fixture
def pages(browser, gateway, people):
    with (
        open_console_page(browser, f"{gateway.url}#token={OPERATOR}") as ana,
        open_console_page(browser, f"{gateway.url}#token={SECOND_OPERATOR}") as ben,
    ):
        for page in ana, ben:
            expect(locate_card(page, "new", people[0].id)).to_have_attribute("aria-current", "true")
        yield ana, ben


def get_decisions(gateway):
    alerts = sorted(gateway.get_snapshot()["alerts"], key=lambda alert: alert["track_number"])
    return [alert["decision"] for alert in alerts]


def test_selection_stays_on_one_person_across_both_operators_verdicts(gateway: GatewayHarness, people, pages):
    ana, ben = pages
    ben.keyboard.press("a")
    expect(locate_card(ana, "in-progress", people[0].id)).to_have_attribute("aria-current", "true")
    expect(ana.locator("#detail h2")).to_contain_text("#1")

    ana.keyboard.type("kkac")  # selects #2, acknowledges it and confirms it, without waiting for the gateway
    expect(locate_card(ben, "in-progress", people[1].id)).to_contain_text("Confirmed by \u2068ana")
    expect(ben.locator("#detail h2")).to_contain_text("#1")
    assert get_decisions(gateway) == ["acknowledged", "confirmed", "new"]

    # With a pointer, Confirm stays at its screen position after Acknowledge.
    card = locate_card(ben, "new", people[2].id)
    card.get_by_role("button", name="Acknowledge").click()
    confirm_box = card.get_by_role("button", name="Confirm").bounding_box()
    expect(card).to_contain_text("Acknowledged by")
    assert card.get_by_role("button", name="Confirm").bounding_box() == confirm_box
    click_action(card, "Confirm")
    expect(locate_card(ana, "in-progress", people[2].id)).to_contain_text("Confirmed by \u2068ben")


def test_undo_does_not_erase_a_later_verdict_of_another_operator(gateway: GatewayHarness, people, pages):
    ana, ben = pages
    ana.keyboard.press("a")
    expect(locate_card(ben, "in-progress", people[0].id)).to_be_visible()
    ben.keyboard.press("c")
    expect(locate_card(ana, "in-progress", people[0].id)).to_contain_text("Confirmed")
    ana.keyboard.press("z")
    expect(ana.locator("#toast.error")).to_contain_text("is not undone. It was confirmed by ben meanwhile.")
    assert get_decisions(gateway)[0] == "confirmed"
    expect(ana.locator("#detail dd").last).to_contain_text("Acknowledged by \u2068ana")

    ben.keyboard.type("lzz")
    expect(ben.locator("#toast")).to_contain_text("is acknowledged again")
    assert get_decisions(gateway) == ["acknowledged", "new", "new"]


def test_click_is_rejected_on_a_card_that_another_verdict_just_moved(gateway: GatewayHarness, people, pages):
    ana, ben = pages
    ana.evaluate("performance.now = () => 1e6")
    ben.keyboard.press("c")
    expect(locate_card(ana, "in-progress", people[0].id)).to_be_visible()
    locate_card(ana, "new", people[1].id).get_by_role("button", name="Dismiss").click()
    expect(ana.locator("#toast.error")).to_contain_text("The list has just moved. This card is #2")
    assert get_decisions(gateway) == ["confirmed", "new", "new"]
