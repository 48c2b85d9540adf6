"""Tests the reports as rendered by Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from masthead.outputs.settings import OutputSettings
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from tests.support.outputs import (
    UpdateFactory,
    make_alert,
    make_event,
    make_frame_reader,
    make_gap,
    make_image_segment,
    write_run,
    write_scan,
)

MARKUP = "\"'><img src=x onerror=document.title='changed'>{{7*7}}"


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens the report at tablet width. Asserts no overflow, no script errors and no external requests."""
    page = browser.new_page(viewport={"width": 768, "height": 1024})
    page_errors, requests = [], set()
    page.on("pageerror", lambda error: page_errors.append(error))
    page.on("request", lambda request: requests.add(request.url))

    def open_page():
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 768
        return page

    yield open_page
    page.close()
    assert not page_errors
    fetched = {url for url in requests if not url.startswith("data:")}
    annotated_images = {path.as_uri() for path in tmp_path.glob("marked/*")}
    assert fetched - annotated_images <= {
        (tmp_path / name).as_uri() for name in ("report.html", "annotated.mp4")
    }


def test_a_cards_time_seeks_the_video(tmp_path, open_report):
    flight = UpdateFactory()
    write_run(
        tmp_path,
        [flight.make_update(39, make_event(1, range(12, 31))), flight.make_end()],
        frames=make_frame_reader(range(40)),
    )
    page = open_report()
    page.locator("#track-1").get_by_role("button", name="0:03.0").click()
    expect(page.locator("#playhead")).to_be_visible()
    state = page.locator("video").evaluate("video => [video.currentTime, video.duration, video.videoWidth]")
    assert state == pytest.approx([3, 4, 640], abs=0.01)
    expect(page.locator("video")).to_be_in_viewport()


def test_report_shows_a_notice_if_its_video_is_missing(tmp_path, open_report):
    write_run(tmp_path, [UpdateFactory().make_update(1)], frames=make_frame_reader(range(2)))
    (tmp_path / "annotated.mp4").unlink()
    expect(open_report().get_by_text("Keep annotated.mp4 in the same folder")).to_be_visible()


def test_an_empty_complete_flight_has_no_warning(tmp_path, open_report):
    flight = UpdateFactory()
    write_run(tmp_path, [flight.make_update(99), flight.make_end()])
    page = open_report()
    expect(page.locator(".verdict h2")).to_have_text("No person identified")
    expect(page.locator(".notice")).to_have_count(0)


def test_report_distinguishes_gaps_from_no_detections(tmp_path, open_report):
    write_run(tmp_path, [UpdateFactory(simulated=True).make_update(99, gap=make_gap(2, 5))])
    page = open_report()
    expect(page.locator(".notice b")).to_have_text(["Simulated", "Partial", "Not analysed"])
    expect(page.locator(".verdict h2")).to_have_text("No person identified in the part analysed")
    expect(page.locator(".lane .gap")).to_have_attribute("style", "left:20.00%;width:30.00%")

    write_run(tmp_path, [], overwrite=True)
    expect(open_report().locator(".verdict h2")).to_have_text("Nothing was analysed")


def test_people_come_first_and_no_limit_hides_one(tmp_path, open_report):
    labels = ["boat", "unknown", "swimmer", "swimmer", "swimmer"]
    update = UpdateFactory().make_update(
        0, *(make_event(number, [0], label) for number, label in enumerate(labels, 1))
    )
    alerts = [
        make_alert(2, "unknown_object", 1),
        make_alert(3),
        make_alert(4),
        make_alert(5, "person_lost", 4),
    ]
    write_run(tmp_path, [update, *alerts], settings=OutputSettings(report_max_objects=2))
    page = open_report()
    expect(page.locator(".verdict h2")).to_have_text("3 people in the water")
    expect(page.locator(".card h3")).to_have_text([f"Track {number} swimmer" for number in (3, 4, 5)])
    expect(page.locator(".alerts a")).to_have_text(["Track 5", "Track 3", "Track 4"])
    expect(page.get_by_text("Not shown: 2 more tracks")).to_be_visible()


def test_markup_in_a_runs_names_stays_text(tmp_path, open_report):
    flight = UpdateFactory(stream=MARKUP, versions={MARKUP: MARKUP})
    update = flight.make_update(9, make_event(1, [0], MARKUP), gap=make_gap(0.2, 0.5, detail=MARKUP))
    end = flight.make_end(partial=True, detail=MARKUP)
    write_run(tmp_path, [update, make_alert(1, label=MARKUP, text=MARKUP), end], source=MARKUP)
    page = open_report()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".card .tag")).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_scan_lists_people_first_and_links_to_each_annotated_image(tmp_path, open_report):
    markup_name = f"{MARKUP} #1?.png"
    segments = {
        "calm.jpg": make_image_segment(anomaly_scores=[50]),
        markup_name: make_image_segment(MARKUP),
        "z.jpg": make_image_segment("swimmer"),
    }
    write_scan(tmp_path, {Path(name): segment for name, segment in segments.items()})
    page = open_report()
    expect(page.locator(".image-result h3")).to_have_text(["z.jpg", markup_name, "calm.jpg"])
    assert (
        page.locator(".image-result img").evaluate_all("images => images.map(image => image.naturalWidth)")
        == [640, 112] * 3
    )
    links = page.locator(".image-result > a").evaluate_all(
        "links => links.map(link => decodeURIComponent(link.pathname))"
    )
    assert {Path(link) for link in links} == set((tmp_path / "marked").iterdir())


def test_a_weak_detection_of_a_person_is_shown_but_not_announced_as_one(tmp_path, open_report):
    summary = write_scan(tmp_path, {Path("1.jpg"): make_image_segment("swimmer", "boat", score=0.16)})
    page = open_report()
    expect(page.locator(".verdict h2")).to_have_text("Possibly a person")
    expect(page.locator("figcaption")).to_have_text(["1 swimmer? 0.16"])
    assert (summary.people, summary.possible_people, summary.labels) == (0, 1, {})
    assert "boat" in (tmp_path / "scan.json").read_text()


def test_chart_shows_coverage_area_and_objects_to_scale_with_north_up(tmp_path, open_report):
    flight, targets = (
        ScriptedFlight(),
        [ScriptedTarget(1, x=240, y=160), ScriptedTarget(2, MARKUP, x=1040, y=560)],
    )
    write_run(
        tmp_path, [flight.observe_targets(*targets), flight.observe_targets(*targets), flight.end_run()]
    )
    page = open_report()
    units_per_m = page.locator(".chart .water").evaluate("water => water.getBBox().width") / 128
    first, second = (page.locator(f'.chart [href="#track-{number}"] .mark') for number in (1, 2))
    offset = [float(second.get_attribute(axis)) - float(first.get_attribute(axis)) for axis in ("cx", "cy")]
    assert offset == pytest.approx([80 * units_per_m, 40 * units_per_m], rel=0.01)
    assert float(page.locator(".chart .error").first.get_attribute("r")) == pytest.approx(
        5 * units_per_m, rel=0.01
    )
    expect(page.get_by_text("Assistance added 0 by motion")).to_contain_text("Of 4 positions")
    second.click()
    expect(page.locator(".card:target")).to_contain_text(MARKUP)
