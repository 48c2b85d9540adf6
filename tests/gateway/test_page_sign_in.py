"""Signing in and out, in Chromium."""

from playwright.sync_api import expect

from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from tests.support.console_page import open_console_page
from tests.support.gateway_harness import OPERATOR, GatewayHarness


def assert_signed_out(page, error_text):
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.locator("#sign-in-error")).to_have_text(error_text)
    expect(page.locator("#not-looking b")).to_have_text("Signed out")
    assert page.locator(".card").count() == 0


def sign_in(page):
    page.get_by_label("Token").fill(f" {OPERATOR} ")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_be_visible()


def test_missing_truncated_or_stale_token_shows_the_form_over_tls(browser, start_gateway, certificate):
    gateway: GatewayHarness = start_gateway(gateway={"tls_certificate_file": certificate.with_key})
    gateway.publish(ScriptedFlight().create_alert(ScriptedTarget(1)))
    rejection = "That token is not accepted. It is incomplete, or the gateway has restarted with a new one."
    with open_console_page(browser, gateway.url, ignore_https_errors=True) as page:
        assert_signed_out(page, "")
        page.goto(f"{gateway.url}#token={OPERATOR[:9]}\N{HORIZONTAL ELLIPSIS}")
        assert_signed_out(page, rejection)
        sign_in(page)
        gateway.stop()
        gateway.sections["gateway"]["operator_tokens"] = ["n" * 16]
        gateway.start()
        assert_signed_out(page, rejection)


def test_signing_out_and_in_applies_to_all_tabs(browser, gateway: GatewayHarness):
    gateway.publish(ScriptedFlight().create_alert(ScriptedTarget(1)))
    with open_console_page(browser, f"{gateway.url}#token={OPERATOR}") as page:
        other_tab = page.context.new_page()
        other_tab.goto(gateway.url)
        expect(other_tab.locator(".card")).to_be_visible()
        page.bring_to_front()
        page.keyboard.press("?")
        page.get_by_role("button", name="Sign out").click()
        assert_signed_out(other_tab, "")
        sign_in(page)
        expect(other_tab.locator(".card")).to_be_visible()
