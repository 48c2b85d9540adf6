"""Browser fixtures for the console, and a scenario that embedded and cluster gateways must both pass."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from masthead_loadtest.polling import wait_until
from tests.support.gateway_harness import TIMEOUT_S

expect.set_options(timeout=TIMEOUT_S * 1000)

# Counts the sounds that are playing.
_COUNT_SOUNDS_SCRIPT = """
window.activeSoundCount = 0;
for (const [name, step] of [["start", 1], ["stop", -1]]) {
  const original = AudioBufferSourceNode.prototype[name];
  AudioBufferSourceNode.prototype[name] = function () {
    if (this.buffer.getChannelData(0).some((sample) => sample > 0.1)) window.activeSoundCount += step;
    original.call(this);
  };
}
"""
_CLICK_SCRIPT = """button => {
  button.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
  return button.closest(".card").ariaBusy === "true";
}"""
_COUNT_COLORS_SCRIPT = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width || 1, canvas.height || 1);
  return new Set(new Uint32Array(data.buffer)).size;
}"""


@contextmanager
def open_console_page(browser, link, *, allowed_origins=(), **options):
    """Open the console. On exit, assert that no script failed and that no other origin was requested."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | options)
    page = context.new_page()
    page.set_default_timeout(TIMEOUT_S * 1000)
    errors, urls = [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    page.on("request", lambda request: urls.add(request.url))
    page.add_init_script(_COUNT_SOUNDS_SCRIPT)
    page.goto(link)
    try:
        yield page
    finally:
        context.close()
    assert not errors
    assert all(url.startswith((link.partition("#")[0], "blob:", *allowed_origins)) for url in urls)


def extend_validity(update):
    """Extend `valid_until`, so that a slow machine does not cause a timeout."""
    update.valid_until.seconds += 600
    return update


def click_action(card, name):
    """Click a verdict button, and again if the page rejects the click because the card has just moved."""
    button = card.get_by_role("button", name=name)
    wait_until(lambda: button.evaluate(_CLICK_SCRIPT), TIMEOUT_S)


def count_canvas_colors(page, selector):
    return page.locator(selector).evaluate(_COUNT_COLORS_SCRIPT)


def locate_card(page, section, alert_id):
    return page.locator(f'#{section} .card[data-id="{alert_id}"]')


def assert_verdict_survives_restart(page, stop_gateway, start_gateway):
    """Assert that a verdict survives a reload and a restart, and that the page reports the outage."""
    alert_id = page.locator("#new .card.person").first.get_attribute("data-id")
    wait_until(lambda: count_canvas_colors(page, "#focus canvas") > 100, TIMEOUT_S)
    thumbnail = locate_card(page, "new", alert_id).locator("img")
    wait_until(lambda: thumbnail.evaluate("image => image.naturalWidth"), TIMEOUT_S)
    click_action(locate_card(page, "new", alert_id), "Dismiss")
    expect(locate_card(page, "resolved", alert_id)).to_contain_text("Dismissed by")
    page.reload()
    expect(locate_card(page, "resolved", alert_id)).to_be_attached()

    stop_gateway()
    expect(page.locator("#not-looking")).to_contain_text("No contact with the gateway")
    expect(page).to_have_title(re.compile("NOT LOOKING"))
    start_gateway()
    expect(page.locator("#not-looking:visible", has_text="No contact")).to_have_count(0)
    page.keyboard.press("s")
    locate_card(page, "resolved", alert_id).get_by_role("button", name="Restore").click()
    expect(locate_card(page, "new", alert_id)).to_be_visible()
    page.keyboard.press("e")
    expect(page.locator("#inspector h2")).to_contain_text("still frame")
    assert count_canvas_colors(page, "#inspector canvas") > 100
    page.keyboard.press("Escape")
