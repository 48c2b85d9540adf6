"""The console in real Chromium, against a gateway that is fed scripted messages."""

import json
import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from masthead_loadtest.console_load import generate_console_load
from masthead_loadtest.polling import wait_until
from masthead_loadtest.scripted import HEIGHT, WIDTH, ScriptedFlight, ScriptedTarget
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.previews import LARGE_PX, encode_preview
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST, ALERT_REASON_ZONE_ENTERED
from masthead_shared.v1.console_pb2 import Preview
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE, Gap
from tests.support.console_page import count_canvas_colors, extend_validity, locate_card, open_console_page
from tests.support.gateway_harness import MARKUP, OPERATOR, SECOND_OPERATOR, VIEWER, GatewayHarness

SWIMMER = ScriptedTarget(1)


def build_url(gateway, token=OPERATOR):
    return f"{gateway.url}#token={token}"


@pytest.fixture
def page(browser, gateway):
    with open_console_page(browser, build_url(gateway)) as page:
        expect(page.locator("#not-looking")).to_contain_text("No stream is playing")
        yield page


@pytest.fixture
def other_origin(tmp_path):
    """The URL of a second loopback server, which serves `tmp_path`."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_radius_is_rounded_up(gateway: GatewayHarness, page):
    alert = ScriptedFlight().create_alert(ScriptedTarget(2, "unknown"))
    alert.position.error_radius_m = 1040
    gateway.publish(alert)
    expect(locate_card(page, "new", alert.id).locator(".position")).to_contain_text("±1.1\u00a0km")


def test_person_alarm_sounds_on_all_consoles_until_acknowledged_and_on_loss(
    browser, gateway: GatewayHarness, page
):
    flight = ScriptedFlight()
    with open_console_page(browser, build_url(gateway, SECOND_OPERATOR)) as second_page:
        gateway.publish(flight.create_alert(ScriptedTarget(2, "unknown")))
        expect(page.locator("#new .card")).to_have_count(1)
        assert page.evaluate("activeSoundCount") == 0
        gateway.publish(
            extend_validity(flight.observe_targets(SWIMMER)), alert := flight.create_alert(SWIMMER)
        )
        wait_until(lambda: page.evaluate("activeSoundCount") == second_page.evaluate("activeSoundCount") == 1)
        expect(page.locator("#new .card").first).to_contain_text("54°18.000′N 007°12.000′E")  # noqa: RUF001
        locate_card(second_page, "new", alert.id).get_by_role("button", name="Acknowledge").click()
        expect(second_page.locator("#audio-blocked")).to_be_hidden()
        expect(locate_card(page, "in-progress", alert.id)).to_contain_text("ben")
        wait_until(lambda: page.evaluate("activeSoundCount") == second_page.evaluate("activeSoundCount") == 0)
    gateway.put_verdict(alert, "confirmed")
    gateway.publish(
        extend_validity(flight.lose_targets(SWIMMER)), flight.create_alert(SWIMMER, ALERT_REASON_PERSON_LOST)
    )
    expect(page.locator("#people")).to_have_text("1 last known position")
    expect(page.locator(".card.person")).to_contain_text(["Person lost while in view"])
    assert page.evaluate("activeSoundCount") == 1
    expect(page.locator(".card.person").get_by_role("button")).to_have_text(["Acknowledge", "Confirm"])


def test_keyboard_verdicts_update_queue_and_deprioritize_similar_objects(gateway: GatewayHarness, page):
    flight = ScriptedFlight()
    colors = {1: 5, 2: 6, 3: 5}
    foam, buoy, similar_foam = (
        flight.create_alert(ScriptedTarget(number, "unknown", color=colors[number])) for number in colors
    )
    gateway.publish(foam, buoy, similar_foam)
    expect(locate_card(page, "new", foam.id)).to_have_attribute("aria-current", "true")
    expect(page.locator("#new .card")).to_have_count(3)
    page.keyboard.press("d")
    expect(locate_card(page, "deprioritized", similar_foam.id)).to_be_visible()
    page.keyboard.press("p")
    expect(locate_card(page, "in-progress", buoy.id)).to_contain_text("Person in the water")
    page.keyboard.type("zz")
    expect(page.locator("#new .card.unknown_object:not(.person)")).to_have_count(3)
    expect(locate_card(page, "new", foam.id)).to_have_attribute("aria-current", "true")
    page.keyboard.type("jjc")
    expect(locate_card(page, "in-progress", similar_foam.id)).to_contain_text("Confirmed")


def test_repeated_dismiss_key_does_not_dismiss_a_person(gateway: GatewayHarness, page):
    flight = ScriptedFlight()
    gateway.publish(foam := flight.create_alert(ScriptedTarget(2, "unknown")))
    expect(locate_card(page, "new", foam.id)).to_have_attribute("aria-current", "true")
    gateway.publish(person := flight.create_alert(SWIMMER))
    expect(locate_card(page, "new", person.id)).to_be_visible()
    page.evaluate("for (const key of 'dd') dispatchEvent(new KeyboardEvent('keydown', { key }))")
    expect(locate_card(page, "resolved", foam.id)).to_be_attached()
    page.keyboard.press("c")
    expect(locate_card(page, "in-progress", person.id)).to_be_visible()
    assert (gateway.directory / "console.jsonl").read_text().count("DISMISSED") == 1


def test_outage_overlay_is_shown_until_frames_resume(gateway: GatewayHarness, page):
    flight = ScriptedFlight()
    gateway.publish(extend_validity(flight.observe_targets()))
    expect(page.locator("#not-looking")).to_be_hidden()
    gateway.publish(flight.report_gap(Gap(cause=GAP_CAUSE_OUTAGE, start_s=0, end_s=9, detail="no signal")))
    expect(page.locator("#not-looking")).to_contain_text("no signal")
    expect(page.locator("#focus .overlay b")).to_have_text("Not looking")
    expect(page.locator("#no-alerts")).to_contain_text("nobody is looking")
    gateway.publish(extend_validity(flight.observe_targets()))
    expect(page.locator("#focus .overlay")).to_be_hidden()
    expect(page.locator("#focus .statistics")).to_contain_text("9 s not analysed")


def test_disconnect_turns_tracked_person_into_last_known_position(gateway: GatewayHarness, page):
    flight = ScriptedFlight()
    gateway.publish(flight.create_alert(SWIMMER), extend_validity(flight.observe_targets(SWIMMER)))
    expect(page.locator("#people")).to_have_text("1 person in view")
    gateway.stop()
    expect(page.locator("#people")).to_have_text("1 last known position")
    expect(page.locator(".card .position")).to_have_text(re.compile(r"±([6-9]|\d\d+)\sm"))


def test_preview_boxes_match_preview_frame(gateway: GatewayHarness, page):
    flight, rgb = ScriptedFlight(), np.full((HEIGHT, WIDTH, 3), 60, np.uint8)
    gateway.publish(
        flight.create_alert(SWIMMER),
        previewed_update := extend_validity(flight.observe_targets(ScriptedTarget(1, x=320, y=540))),
    )
    gateway.publish(extend_validity(flight.observe_targets(ScriptedTarget(1, x=1000, y=100))))
    wait_until(lambda: gateway.console.previews.get_requested_width_px(flight.run_id) == LARGE_PX)
    expect(page.locator("#people")).to_have_text("1 person in view")
    gateway.console.previews.put(
        Preview(update=previewed_update, jpeg=encode_preview(FrameBuffer.from_rgb(rgb), LARGE_PX))
    )
    wait_until(lambda: count_canvas_colors(page, "#focus canvas") > 3)
    page.locator("#focus canvas").screenshot(path=(path := gateway.directory / "screenshot.png"))
    screenshot = np.asarray(Image.open(path).convert("RGB")).astype(int)
    rows, columns = np.nonzero(np.abs(screenshot - (255, 150, 0)).sum(axis=2) < 30)
    scale = min(screenshot.shape[1] / WIDTH, screenshot.shape[0] / HEIGHT)
    left, bottom = (
        screenshot.shape[1] / 2 + (310 - 640) * scale,
        screenshot.shape[0] / 2 + (550 - 360) * scale,
    )
    assert (columns.min(), rows.max()) == pytest.approx((left - 4, bottom + 4), abs=3)

    page.keyboard.type("tt")
    page.locator("#focus canvas").screenshot(path=path)
    colors = {color for _, color in Image.open(path).convert("RGB").getcolors(100_000)}
    assert colors >= {(0xC4, 0x70, 0), (30, 30, 30)}, "at night, the image is dimmed and captions are not"


def test_markup_in_names_is_rendered_as_text(browser, start_gateway, tmp_path):
    square = [[7.199, 54.299], [7.201, 54.299], [7.201, 54.301], [7.199, 54.301], [7.199, 54.299]]
    zone = {"properties": {"name": MARKUP}, "geometry": {"type": "Polygon", "coordinates": [square]}}
    (tmp_path / "zones.json").write_text(json.dumps({"features": [zone]}))
    gateway, flight, target = (
        start_gateway(fuser={"zones_file": tmp_path / "zones.json"}),
        ScriptedFlight(MARKUP),
        ScriptedTarget(1, MARKUP),
    )
    gateway.publish(
        flight.observe_targets(target),
        flight.create_alert(target, ALERT_REASON_ZONE_ENTERED, f"In zone {MARKUP}"),
    )
    gateway.publish(ScriptedFlight("second").observe_targets())
    with open_console_page(browser, build_url(gateway)) as page:
        for selector in (
            ".card h3",
            ".card .identity",
            "#detail h2",
            "#focus .name",
            "#streams",
            "#not-looking",
        ):
            expect(page.locator(selector)).to_contain_text(MARKUP)
        page.keyboard.press("c")
        expect(page.locator("#toast")).to_contain_text(MARKUP)
        assert page.locator('img[src="x"]').count() == 0
        assert page.evaluate("document.body.dataset.hacked") is None


def test_page_requires_sign_in_and_hides_verdict_buttons_from_viewer(browser, gateway: GatewayHarness):
    gateway.publish(ScriptedFlight().create_alert(SWIMMER))
    with open_console_page(browser, gateway.url) as page:
        page.get_by_label("Token").fill("x" * 16)
        page.keyboard.press("Enter")
        expect(page.locator("#sign-in-error")).to_have_text(
            "That token is not accepted. It is incomplete, or the gateway has restarted with a new one."
        )
        assert page.locator(".card").count() == 0
        page.get_by_label("Token").fill(VIEWER)
        page.keyboard.press("Enter")
        expect(page.locator(".card")).to_be_visible()
        expect(page.get_by_role("button", name="Dismiss")).to_be_hidden()


def test_cross_site_verdict_is_blocked_behind_proxy(browser, start_gateway, other_origin):
    gateway = start_gateway(gateway={"proxy_secret": "p" * 16})
    gateway.publish(alert := ScriptedFlight().create_alert(SWIMMER))
    user = {"X-Forwarded-User": "ana", "X-Forwarded-Groups": "masthead-operators"}
    headers = user | {"X-Masthead-Proxy-Secret": "p" * 16}
    dismiss_script = """url => fetch(url, {
      method: "PUT", headers: { "Content-Type": "application/json" }, body: '{"decision": "dismissed"}',
    }).then((response) => response.status, () => "blocked")"""
    url = f"{gateway.url}api/v1/alerts/{alert.id}/verdict"
    with open_console_page(
        browser, other_origin, allowed_origins=[gateway.url], extra_http_headers=headers
    ) as page:
        assert page.evaluate(dismiss_script, url) == "blocked"
        page.goto(gateway.url)
        expect(locate_card(page, "new", alert.id)).to_be_visible()
        assert page.evaluate(dismiss_script, url) == 204


def test_chart_draws_tiles_from_configured_server(browser, start_gateway, other_origin, tmp_path):
    Image.new("RGB", (256, 256), (1, 200, 2)).save(tmp_path / "tile.png")
    gateway = start_gateway(
        gateway={"tile_url": other_origin + "tile.png?{z}/{x}/{y}", "tile_credit": "Our survey"}
    )
    gateway.publish(ScriptedFlight().create_alert(SWIMMER))
    with open_console_page(browser, build_url(gateway), allowed_origins=[other_origin]) as page:

        def is_tiled():
            page.locator("#chart").screenshot(path=tmp_path / "screenshot.png")
            return (np.asarray(Image.open(tmp_path / "screenshot.png"))[..., :3] == (1, 200, 2)).all(
                axis=2
            ).mean() > 0.3

        wait_until(is_tiled)
        expect(page.locator(".legend")).to_contain_text("Our survey")


def test_tablet_handles_16_streams_and_500_tracks_by_touch(browser, gateway: GatewayHarness):
    tablet = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
    with (
        generate_console_load(gateway.console, 16, 500) as flights,
        open_console_page(browser, build_url(gateway), **tablet) as page,
    ):
        expect(page.locator("#streams .stream")).to_have_count(16)
        expect(page.locator("#new .card.person")).to_have_count(20)
        assert len(gateway.get_snapshot()["tracks"]) == 500
        gateway.publish(lost := flights[3].create_alert(ScriptedTarget(99), ALERT_REASON_PERSON_LOST))
        expect(page.locator("#new .card").first).to_have_attribute("data-id", lost.id)
        button = locate_card(page, "new", lost.id).get_by_role("button", name="Acknowledge")
        assert button.bounding_box()["height"] >= 44
        button.tap()
        expect(locate_card(page, "new", lost.id)).to_contain_text("Acknowledged by")
        page.locator("#streams .stream").nth(1).tap()
        expect(page.locator("#focus .name")).to_have_text("drone 2")
        wait_until(lambda: count_canvas_colors(page, "#streams .stream:last-child canvas") > 100)
        assert count_canvas_colors(page, "#chart canvas") > 20
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [820, 1180]


def test_text_contrast_is_sufficient_in_every_theme(page):
    def compute_luminance(name):
        color = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")[1:]
        digits = len(color) // 3
        channels = np.array(
            [int(color[offset : offset + digits], 16) for offset in range(0, len(color), digits)]
        )
        return ((channels / (16**digits - 1) + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    pairs = [
        ("text", "panel"),
        ("muted", "panel"),
        ("on-urgent", "urgent"),
        ("outline", "person"),
        ("urgent-text", "panel"),
        ("outline", "unknown"),
        ("outline", "other"),
    ]
    for theme, min_ratio in ("Day", 6.5), ("Dusk", 4.5), ("Night", 4.5):
        expect(page.locator("#theme")).to_have_text(theme)
        for pair in pairs:
            darker, lighter = sorted(map(compute_luminance, pair))
            assert (lighter + 0.05) / (darker + 0.05) >= min_ratio, (theme, pair)
        page.keyboard.press("t")
