"""Tests the reports' controls and layout in Chromium: on a desktop, on a phone, mailed alone and as PDF."""

import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from pathlib import Path
from threading import Thread

import pypdfium2
import pytest
from playwright.sync_api import expect

from masthead.outputs.settings import OutputSettings
from tests.support import outputs
from tests.support.searches import make_flight_messages, make_photo_segment, write_search

REPORTS = ("search", "run", "scan")
FIND_BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [];
  while (walker.nextNode()) {
    for (const match of walker.currentNode.data.matchAll(/[A-Za-z0-9]+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, match.index);
      range.setEnd(walker.currentNode, match.index + match[0].length);
      if (new Set([...range.getClientRects()].map((rect) => rect.top)).size > 1) broken.push(match[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    write_search(directory / "search", settings=OutputSettings(current_kn=1, current_set_deg=90))
    objects = [("swimmer", 0), ("swimmer", 40j), ("unknown", 30), ("swimmer", 60 + 20j), ("boat", 90)]
    alerts = [outputs.make_alert(number) for number in (1, 2, 4)]
    messages = [*alerts, *make_flight_messages(objects, lost_numbers=[2])]
    outputs.write_run(directory / "run", messages, frames=outputs.make_frame_reader(range(41)))
    people = [("swimmer", 3), ("swimmer", 16 - 9j), ("boat", -10)]
    photos = {Path(f"{index}.jpg"): make_photo_segment(6 * index, people, index, 3) for index in range(3)}
    outputs.write_scan(directory / "scan", photos, searched_m_per_px=0.15)
    return directory


@pytest.fixture
def open_page(browser):
    contexts, errors = [], []

    def open_url(location, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 844}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(location if isinstance(location, str) else (location / "report.html").as_uri())
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert not errors


def test_report_opens_with_each_persons_last_position_time_and_radius(results, open_page):
    page = open_page(results / "run", permissions=["clipboard-read", "clipboard-write"])
    rows = page.locator("#people tbody tr")
    expect(rows.locator(".number")).to_have_text(["2", "1", "4"])
    expect(rows.last).to_be_in_viewport()
    expect(rows.first.locator("td > b")).to_have_text(["54° 18.022' N, 007° 12.004' E", "10:00:04", "5 m"])
    page.get_by_label("Positions in").select_option("dd")
    rows.first.get_by_role("button", name="Copy").click()
    expect(rows.first.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "54.30036° N, 7.20006° E"
    expect(rows.first.locator(".drift b:visible")).to_have_text("905 m")
    page.get_by_label("Drift until").select_option(label="60 min after the search ended")
    expect(rows.first.locator(".drift b:visible")).to_have_text("1.9 km")


@pytest.mark.parametrize("name", REPORTS)
def test_report_is_legible_on_a_phone(results, open_page, name):
    page = open_page(results / name, width=390, has_touch=True)
    page.add_style_tag(content="* { content-visibility: visible !important; }")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(FIND_BROKEN_WORDS) == []
    expect(page.locator(".last-position").first).to_be_in_viewport()
    font_px = "text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a"
    assert page.locator(".chart text").first.evaluate(font_px) >= 12


@pytest.mark.parametrize("name", REPORTS)
def test_report_mailed_alone_has_no_dead_links_or_buttons(results, open_page, tmp_path, name):
    shutil.copy(results / name / "report.html", tmp_path)
    page = open_page(tmp_path)
    targets = page.locator("a[href]").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert targets
    assert all(target.startswith("#") and page.locator(target).count() == 1 for target in set(targets))
    expect(page.locator("button[data-seek], video:visible")).to_have_count(0)
    page = open_page(tmp_path, java_script_enabled=False)
    expect(page.locator("button:visible, select:visible")).to_have_count(0)
    expect(page.locator(".last-position").first).to_contain_text("54° 18.0")


@pytest.mark.parametrize("name", REPORTS)
def test_printed_report_has_all_its_text_and_no_overlaps(results, open_page, name):
    page = open_page(results / name)
    text = ""
    for pdf_page in pypdfium2.PdfDocument(page.pdf(format="A4")):
        text_page = pdf_page.get_textpage()
        text += text_page.get_text_range()
        rectangles = [text_page.get_rect(index) for index in range(text_page.count_rects())]
        for first, second in combinations(rectangles, 2):
            overlaps = [
                min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis]) for axis in (0, 1)
            ]
            is_outline = first == pytest.approx(second, abs=3)  # Chart labels are stroked and then filled.
            assert min(overlaps) < 2 or is_outline, text_page.get_text_bounded(*first)
    assert "54° 18.0" in text
    assert "Copy" not in text
    assert {"search": "Sources", "run": "Track 5", "scan": "2.jpg"}[name] in text


def test_merged_report_links_each_observation_to_its_track(results, open_page):
    page = open_page(results / "search")
    page.get_by_text("3 observations").click()
    page.get_by_role("link", name="south, track 1").click()
    expect(page.locator("h1")).to_have_text("south")
    expect(page.locator(".card:target h3")).to_contain_text("Track 1")


def get_highlight_center_px(container):
    """In the pixels of the 640 px wide source."""
    outer, ring = container.bounding_box(), container.locator(".highlight").bounding_box()
    scale = outputs.WIDTH / outer["width"]
    return [
        (ring[axis] + ring[size] / 2 - outer[axis]) * scale
        for axis, size in (("x", "width"), ("y", "height"))
    ]


def test_candidate_has_its_objects_number_and_is_enlarged_beside_its_photo(results, open_page):
    page = open_page(results / "scan")
    article = page.locator("#image-3")
    expect(article.locator("figcaption b")).to_have_text(
        ["1 swimmer", "2 swimmer", "3 boat", "A1", "A2", "A3"]
    )
    expect(article.locator(".badge")).to_have_text(["1", "2", "3"])
    article.get_by_role("button", name="Enlarge 2 swimmer").click()
    dialog = page.get_by_role("dialog", name="2 swimmer 0.80 in 2.jpg")
    assert dialog.locator(".thumbnail").bounding_box()["width"] > 400
    assert get_highlight_center_px(dialog.locator(".preview")) == pytest.approx([360, 270], abs=1)
    dialog.get_by_role("button", name="Close").click()
    expect(dialog).to_be_hidden()


def test_seek_highlights_the_track(results, open_page):
    page = open_page(results / "run")
    page.locator("#track-2").get_by_role("button", name="0:04.0").click()
    expect(page.get_by_role("status")).to_have_text("The ring marks track 2 at 0:04.0.")
    assert get_highlight_center_px(page.locator(".player")) == pytest.approx([246, 206], abs=1)


def test_seek_without_range_requests_reports_its_failure(results, open_page):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=results)
    ) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            page = open_page(f"http://127.0.0.1:{server.server_port}/run/report.html")
            page.locator("#track-2").get_by_role("button", name="0:04.0").click()
            expect(page.get_by_role("status")).to_contain_text("The video cannot seek to track 2 at 0:04.0")
            expect(page.locator(".highlight")).to_be_hidden()
        finally:
            server.shutdown()
