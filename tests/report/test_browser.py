"""The report in headless Chromium, as wide as a phone and as a desktop."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from ksda import KDA, assess

HOSTILE = "<script>alert(1)</script>"
LONG = "_".join(["unbroken"] * 8)


@pytest.fixture(scope="module")
def study():
    """Spectra of three classes. The sample with the hostile ID has a wrong label."""
    y, nm = np.arange(45) % 3, np.arange(1100, 1700, 20)
    X = np.random.default_rng(0).normal(size=(45, 30)) + 6 * (np.arange(30) // 10 == y[:, None])
    ids = pd.Index([HOSTILE, *(f"{LONG}_{row}" for row in range(1, 45))], name="sample")
    labels = np.array(["pure", '<img src="x">', LONG])[np.r_[1, y[1:]]]
    frame = pd.DataFrame(X, ids, [f"{each} nm" for each in nm])
    model = KDA(effort="quick", structure="curve")
    return assess(frame, labels, estimator=model, cv=3, panel=3)


@pytest.fixture(scope="module")
def report(study, tmp_path_factory):
    study.report(path := tmp_path_factory.mktemp("page") / "report.html")
    return path.as_uri()


@pytest.fixture
def page(browser, report):
    """After each test, checks that the page asked for nothing, ran nothing and broke no rule."""
    page, events = browser.new_page(has_touch=True), []
    for kind in ("pageerror", "console", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url[:200]))
    page.goto(report)
    yield page
    assert [event for event in events if not str(event).startswith("data:")] == [report]
    page.close()


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("width", [320, 1200])
def test_the_page_fits_and_a_dot_names_its_sample(page, study, width):
    page.set_viewport_size({"width": width, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("script, img:not([src^='data:image/svg'])").count() == 0
    expect(page.locator("#suspects tr.alarm")).to_contain_text(f"{HOSTILE}label in doubt")

    # The whole curve shows, with text of at least 7 pixels.
    curve = page.locator("#importances img:visible")
    box, natural = curve.bounding_box(), curve.evaluate("image => image.naturalWidth")
    assert 0 < box["x"] < box["x"] + box["width"] < width
    assert 7 * 96 / 72 * box["width"] / natural >= 7

    label, samples = page.locator("#scores i span:visible"), study.samples.set_index("sample")
    assert label.count() == 0
    for name, point in [(HOSTILE, page.mouse.move), (f"{LONG}_7", page.touchscreen.tap)]:
        page.mouse.move(0, 0)
        point(*centre(page.locator("#scores i", has=page.get_by_text(name, exact=True))))
        shown, true, probability = label.inner_text().split("\n")[:3]
        assert (shown, true) == (name, f"Class: {samples.loc[name, 'true']}")
        percent = float(probability.split()[-1].strip("<>%"))
        assert percent == pytest.approx(100 * samples.loc[name, "probability"], abs=0.1)
        box = label.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= width

    page.locator("nav").get_by_text("Panel").click()
    expect(page.locator("#panel h3")).to_be_in_viewport()


def test_the_contents_stay_inside_a_notebooks_frame(page, study):
    page.set_content(study._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("nav").get_by_text("Methods").click()
    expect(frame.locator("#methods h2")).to_be_in_viewport()
