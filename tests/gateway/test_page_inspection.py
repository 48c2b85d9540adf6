"""Copying positions, examining frames, acting on several cards and searching the history, in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from masthead_loadtest.polling import wait_until
from masthead_loadtest.scripted import HEIGHT, WIDTH, ScriptedFlight, ScriptedTarget
from masthead_shared.frames.previews import encode_evidence
from masthead_shared.v1.console_pb2 import Preview
from tests.support.console_page import count_canvas_colors, extend_validity, locate_card, open_console_page
from tests.support.gateway_harness import OPERATOR, GatewayHarness

JPEG = encode_evidence(np.full((HEIGHT, WIDTH, 3), 60, np.uint8))
PRIME = "\N{PRIME}"


@pytest.fixture
def page(browser, gateway):
    with open_console_page(
        browser, f"{gateway.url}#token={OPERATOR}", permissions=["clipboard-read"]
    ) as page:
        page.keyboard.press("Shift")
        expect(page.locator("#not-looking")).to_contain_text("No stream is playing")
        yield page


def to_screen(page, selector, x, y):
    """Convert source pixels to the page coordinates of a canvas that shows the whole frame."""
    box = page.locator(selector).bounding_box()
    scale = min(box["width"] / WIDTH, box["height"] / HEIGHT)
    return box["x"] + box["width"] / 2 + (x - WIDTH / 2) * scale, box["y"] + box["height"] / 2 + (
        y - HEIGHT / 2
    ) * scale


def test_copied_position_is_the_latest_also_after_closing(gateway: GatewayHarness, page):
    def copy_position():
        page.get_by_role("button", name="Copy position").click()
        return page.evaluate("navigator.clipboard.readText()")

    flight = ScriptedFlight("drone")
    gateway.publish(alert := flight.create_alert(ScriptedTarget(7)))
    for x, minutes in (1000, "12.033"), (1200, "12.052"):
        gateway.publish(extend_validity(update := flight.observe_targets(ScriptedTarget(7, x=x))))
        position = f"54°18.000{PRIME}N 007°{minutes}{PRIME}E"
        expect(page.locator("#detail dd").first).to_have_text(position)
        time = f"{update.publish_time.ToDatetime():%H:%M:%S} UTC"
        assert copy_position() == f"Person #7, drone: {position} ±5 m at {time}"

    gateway.publish(flight.lose_targets(ScriptedTarget(7), is_ended=True))
    gateway.put_verdict(alert, "closed")
    expect(page.locator("#detail dl")).to_contain_text("No longer tracked")
    assert copy_position() == f"Person #7, drone: last known {position} ±5 m at {time}"
    page.keyboard.press("?")
    page.get_by_role("button", name="Degrees and minutes").click()
    page.keyboard.press("Escape")
    page.keyboard.press("Control+c")
    assert "last known 54.30000° N, 7.20086° E ±5 m" in page.evaluate("navigator.clipboard.readText()")


def test_operator_selects_reclassifies_and_draws_objects_in_the_frame(gateway: GatewayHarness, page):
    flight = ScriptedFlight()
    swimmer, unknown, buoy = (
        ScriptedTarget(1, x=200),
        ScriptedTarget(2, "unknown"),
        ScriptedTarget(3, "float", x=900),
    )
    alerts = [flight.create_alert(swimmer), flight.create_alert(unknown)]
    frame = Preview(update=extend_validity(flight.observe_targets(swimmer, unknown, buoy)), jpeg=JPEG)
    gateway.publish(*alerts, frame.update)
    gateway.console.previews.put(frame)
    gateway.console.evidence.put(frame)
    wait_until(lambda: count_canvas_colors(page, "#focus canvas") > 3)
    page.mouse.click(*to_screen(page, "#focus canvas", unknown.x, unknown.y))
    expect(locate_card(page, "new", alerts[1].id)).to_have_attribute("aria-current", "true")

    def confirm_class(subject, label):
        expect(page.locator("#inspector h2")).to_contain_text("still frame")
        page.get_by_label(subject).select_option(label)
        page.locator("#inspector").get_by_role("button", name="Confirm").click()
        expect(page.locator("#inspector")).to_be_hidden()

    page.keyboard.press("e")
    confirm_class("#2 is a", "boat")
    expect(locate_card(page, "in-progress", alerts[1].id).locator("h3")).to_have_text("Boat")

    page.mouse.click(*to_screen(page, "#focus canvas", buoy.x, buoy.y))
    confirm_class("#3 is a", "swimmer")
    expect(page.locator("#people")).to_have_text("2 people in view")

    page.get_by_role("button", name="Missed person").click()
    expect(page.locator("#inspector h2")).to_contain_text("still frame")
    page.mouse.move(*to_screen(page, "#inspector canvas", 625, 145))
    page.mouse.down()
    page.mouse.move(*to_screen(page, "#inspector canvas", 655, 175))
    page.mouse.up()
    confirm_class("The drawn box is a", "swimmer")
    expect(page.locator("#people")).to_have_text("2 people in view · 1 last known position")
    expect(page.locator("#detail h2")).to_contain_text("Person in the water · #9001")
    (drawn,) = (alert for alert in gateway.get_snapshot()["alerts"] if alert["track_number"] == 9001)
    assert drawn["box"] == pytest.approx([625, 145, 30, 30], abs=2)


def test_batch_verdict_excludes_unchecked_people_and_is_searchable_and_undoable(
    gateway: GatewayHarness, page
):
    flight = ScriptedFlight()
    unknowns = [flight.create_alert(ScriptedTarget(number, "unknown", color=number)) for number in (2, 3, 4)]
    gateway.publish(*unknowns, flight.create_alert(ScriptedTarget(1)))
    expect(page.locator("#new .card")).to_have_count(4)
    locate_card(page, "new", unknowns[0].id).get_by_role("checkbox").click()
    page.get_by_role("button", name="Whole section").click()
    expect(page.locator("#batch b")).to_have_text("3 checked")
    page.locator("#batch").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#resolved .card")).to_have_count(3)
    expect(page.locator("#new .card h3")).to_have_text(["Person in the water"])

    page.keyboard.press("h")
    expect(page.locator("#history li")).to_have_count(4)
    expect(page.locator("#history .dialog-warning")).to_contain_text("1 person unanswered")
    page.get_by_label("Only the area").check()
    page.get_by_label("Class").select_option("unknown")
    expect(page.locator("#history .status")).to_have_text([re.compile("Dismissed by")] * 3)
    page.get_by_label("Until").fill("2020-01-01T00:00")
    expect(page.locator("#history [role=status]")).to_have_text("0 alerts")
    page.keyboard.press("Escape")
    page.keyboard.press("z")
    expect(page.locator("#new .card")).to_have_count(4)


def test_slow_save_is_shown_until_the_verdict_is_stored(gateway: GatewayHarness, page):
    gateway.publish(alert := ScriptedFlight().create_alert(ScriptedTarget(1)))
    expect(locate_card(page, "new", alert.id)).to_have_attribute("aria-current", "true")
    with gateway.console.verdict_lock:
        page.keyboard.press("c")
        expect(locate_card(page, "new", alert.id)).to_contain_text("Saving…")
        expect(page.locator("#toast")).to_contain_text("not stored yet")
    expect(page.locator("#toast")).to_contain_text("Confirmed #1")


def test_phone_keeps_warnings_in_view_and_hides_an_empty_chart(gateway: GatewayHarness, page):
    page.set_viewport_size({"width": 390, "height": 700})
    flight = ScriptedFlight(telemetry=False)
    gateway.publish(*(flight.create_alert(ScriptedTarget(number)) for number in range(1, 5)))
    expect(page.locator("#new .card")).to_have_count(4)
    expect(page.locator("#chart")).to_be_hidden()
    assert page.evaluate("scrollTo(0, 9999), [scrollY > 150, document.body.scrollWidth]") == [True, 390]
    for selector in "#not-looking", "#people":
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    gateway.publish(ScriptedFlight("located").create_alert(ScriptedTarget(1)))
    expect(page.locator("#chart")).to_be_visible()
