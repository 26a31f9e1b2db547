"""The app in Chromium, as someone uses it who never opens a terminal."""

import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from tests.app.serving import serving
from tests.commands import output_of, table_from, write

HOSTILE = "<img src=x onerror=alert(1)>${alert(2)}`{{3*3}}</script>"
PATIENCE = 90_000  # milliseconds. The first fit may have to compile.

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("app"), "--no-browser") as app:
        yield app


@pytest.fixture
def page(browser, app):
    """It starts with nothing chosen, and ends by checking for errors and for outside requests."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE)
    page, faults, addresses = context.new_page(), [], []
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("websocket", lambda socket: addresses.append(socket.url.replace("ws", "http", 1)))
    context.on("request", lambda request: addresses.append(request.url))
    for name in ("model", "study"):
        page.goto(f"{app.origin}/{name}?token={app.token}")
        expect(page.locator("h1")).to_be_visible()
        if button(page, "Start again").is_visible():
            has_results = page.locator(".results").is_visible()
            button(page, "Start again").click()
            if has_results:
                button(page, "Yes, start again").click()
            expect(button(page, "Start again")).to_be_hidden()
    yield page
    context.close()
    assert not faults
    assert all(address.startswith((f"{app.origin}/", "data:")) for address in addresses)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def bring(page, label, path):
    with page.expect_file_chooser() as dialogue:
        button(page.locator(".slots"), label).click()
    dialogue.value.set_files(path)
    expect(page.locator(".file", has_text=Path(path).name)).to_be_visible()


def line(page, label):
    return page.locator(".lines div", has=page.get_by_text(label, exact=True)).locator("dd")


def role(page, column):
    return page.locator("th", has=page.get_by_label(f"Role of {column}", exact=True))


def pick(page, menu, option):
    menu.click()
    page.get_by_role("option", name=option, exact=True).click()
    expect(page.get_by_role("option")).to_have_count(0)


def fill(page, panel, label, value):
    if not page.get_by_label(label, exact=True).is_visible():
        page.locator("summary", has_text=panel).click()
    page.get_by_label(label, exact=True).fill(value)
    page.keyboard.press("Enter")
    expect(page.locator(".command code")).to_contain_text(value)


def run(page, action):
    """Returns the report, once it is that of the present choices."""
    button(page, action).click()
    expect(button(page, "Save the report")).to_be_visible()
    expect(page.get_by_text("before your last change")).to_be_hidden()
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_be_visible()
    return report


def saved(page, label):
    with page.expect_download() as download:
        button(page, label).click()
    download.value.save_as(path := Path("saved", download.value.suggested_filename))
    return path


def run_copied_command(page):
    button(page, "Copy the command").click()
    expect(page.get_by_text("Copied.").last).to_be_visible()
    program, *words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert program == "ksda"
    return output_of(*words)


def check_same_figures(page):
    printed = run_copied_command(page)
    accuracy = re.search(r"[Aa]ccuracy: +([\d.]+%)", printed)[1]
    expect(page.frame_locator("iframe").locator(".tiles").first).to_contain_text(accuracy)
    with zipfile.ZipFile(saved(page, "Save the tables and figures")) as export:
        tables = [name for name in export.namelist() if name.endswith(".csv")]
        assert len(tables) > 3
        # In this process the tests have shrunk the rival's forest, so its figures differ.
        for name in set(tables) - {"ksda-export/comparison.csv"}:
            assert export.read(name) == Path(name).read_bytes()


def check_same_answers(page, n_samples):
    run_copied_command(page)
    answers = pd.read_excel(saved(page, "Save the answers"))
    pd.testing.assert_frame_equal(answers, pd.read_excel("ksda-answers.xlsx"))
    assert answers["prediction"].notna().sum() == n_samples


def write_study(name, seed):
    """A table of 24 patients with two samples each, and its sheet."""
    rng, patients = np.random.default_rng(seed), np.arange(48) // 2
    X = rng.normal(size=(24, 4))[patients] + 0.3 * rng.normal(size=(48, 4))
    ids = [f"{name}{code:X}" for code in rng.choice(2**20, 48, replace=False) + 2**20]
    write(f"{name}.csv", X + 1.5 * (patients % 2)[:, None], sample=ids)
    sheet = {"sample": ids, "patient": [f"{name}-{number}" for number in patients]}
    sheet["status"] = np.array(["control", "case"])[patients % 2]
    pd.DataFrame(sheet).to_csv(f"{name} sheet.csv", index=False)


def write_spectra(folder, seed, n_each):
    rng, nm = np.random.default_rng(seed), np.arange(1100, 1500, 10)
    for name, peak in (("olive", 1250), ("hazel", 1300)):
        Path(folder, name).mkdir(parents=True)
        for code in rng.choice(2**20, n_each, replace=False):
            height = np.exp(-(((nm - peak) / 80) ** 2)) + 0.2 * rng.normal(size=len(nm))
            table = pd.DataFrame({"wavelength (nm)": nm, "absorbance": height})
            table.to_csv(Path(folder, name, f"{code:X}.csv"), index=False)


def test_from_a_table_with_a_sheet_to_a_report_and_from_its_model_to_a_validation(page):
    write_study("first", 0)
    write_study("second", 1)
    bring(page, "Add files", "first.csv")
    expect(page.get_by_role("alert").filter(has_text="does not look like class")).to_be_visible()
    bring(page, "Choose a sample sheet", "first sheet.csv")
    button(page.locator(".caution"), "status").click()
    expect(line(page, "Classes")).to_have_text("case (24), control (24)")
    expect(line(page, "Design")).to_contain_text("'patient'")
    expect(role(page, "patient")).to_contain_text("the groups")
    expect(page.locator("td").first).to_have_text(pd.read_csv("first.csv")["sample"][0])

    pick(page, role(page, "x3").locator(".q-field"), "ignored")
    expect(line(page, "Data")).to_contain_text("48 rows, 3 features")
    run(page, "Run the study")
    check_same_figures(page)
    assert "ksda report" in saved(page, "Save the report").read_text("utf-8")

    model = saved(page, "Save the model")
    assert table_from("predict", model, "second.csv").equals(
        table_from("predict", "ksda-model.ksda", "second.csv")
    )
    page.get_by_role("link", name="Use a model").click()
    bring(page, "Choose a model", model)
    expect(line(page, "Classes")).to_have_text("case, control")
    pd.read_csv("second.csv").drop(columns="x0").to_csv("short.csv", index=False)
    bring(page, "Add files", "short.csv")
    button(page, "Get the answers").click()
    expect(button(page.locator(".caution"), "gap")).to_be_visible()
    button(page, "Remove short.csv").click()
    bring(page, "Add files", "second.csv")
    expect(page.locator("td").first).to_have_text(pd.read_csv("second.csv")["sample"][0])
    run(page, "Get the answers")
    check_same_answers(page, 48)

    bring(page, "Choose a sample sheet", "second sheet.csv")
    page.get_by_role("radio", name="Validate it on labelled samples").click()
    run(page, "Validate the model")
    check_same_figures(page)


def test_from_a_folder_to_a_report_and_to_the_answers_for_another(page):
    write_spectra("oils", 0, 12)
    write_spectra("today", 1, 3)
    Path("today/olive/empty.csv").touch()
    bring(page, "Add a folder", "oils")
    expect(line(page, "Classes")).to_have_text("hazel (12), olive (12)")
    expect(role(page, "class")).to_contain_text("the labels")
    run(page, "Run the study")
    check_same_figures(page)

    button(page, "Use this model").click()
    expect(line(page, "Classes")).to_have_text("hazel, olive")
    bring(page, "Add a folder", "today")
    # The command ends with an error for a faulty sample, but the others' answers are kept.
    expect(run(page, "Get the answers").locator("body")).to_contain_text("empty.csv")
    expect(page.locator(".results")).to_contain_text("1 of 7 sample(s) could not be answered")
    Path("today/olive/empty.csv").unlink()
    bring(page, "Add a folder", "today")
    expect(page.get_by_text("today has replaced your earlier one")).to_be_visible()
    expect(page.get_by_text("before your last change")).to_be_visible()
    run(page, "Get the answers")
    check_same_answers(page, 6)


def test_a_reload_a_cancel_and_a_mistake_lose_nothing(page, app):
    button(page, "Wines").click()
    fill(page, "Model", "Effort", "quick")
    run(page, "Run the study")
    fill(page, "Figures", "Permutations", "100000")
    button(page, "Run the study").click()
    expect(page.locator("progress[value]")).to_be_visible()
    working = psutil.Process(app.process.pid).children()

    page.reload()
    expect(page.locator("progress")).to_be_visible()
    expect(page.locator("summary", has_text="Figures")).to_contain_text("1 set")
    button(page, "Cancel").click()
    expect(page.locator("progress")).to_be_hidden()
    assert not all(process.is_running() for process in working)

    fill(page, "Figures", "Permutations", "many")
    question = page.locator(".caution[role=alert]")
    expect(question).to_contain_text("Invalid value for '--permutations'")
    question.get_by_label("Permutations").fill("")
    page.keyboard.press("Enter")
    expect(question).to_have_count(0)

    fill(page, "Model", "Alpha", "-3")
    button(page, "Run the study").click()
    expect(question).to_contain_text("alpha must be")
    expect(question.get_by_label("Alpha")).to_have_value("-3")
    expect(page.locator(".command code")).to_contain_text("--effort quick --alpha -3")
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("separate")
    expect(page.get_by_text("before your last change")).to_be_visible()


def test_where_the_reader_would_stop_the_page_asks_and_text_stays_text(page):
    X = np.random.default_rng(0).normal(size=(30, 2)).round(2)
    X[[3, 8], 0] = 999
    frame = pd.DataFrame({HOSTILE: X[:, 0], "mass": X[:, 1], "kind": [HOSTILE, "plain"] * 15})
    frame.to_csv(name := "-<b>1 & 2.csv", index=False)
    bring(page, "Add files", name)
    question = page.locator(".caution[role=alert]")
    expect(question).to_contain_text("2 cells hold 999")
    expect(button(question, HOSTILE)).to_be_visible()
    button(question, "999").click()
    expect(line(page, "Filled")).to_contain_text(f"2 missing value(s) in {HOSTILE}")

    page.reload()  # the page's first state travels another way than its changes do
    expect(line(page, "Classes")).to_contain_text(HOSTILE)
    pick(page, page.get_by_label("Positive", exact=True), HOSTILE)
    expect(page.locator(".command code")).to_contain_text(
        shlex.join([f"./{name}", "--missing", "999", "--positive", HOSTILE])
    )
    assert page.locator("main img, main b").count() == 0


def test_a_sheet_with_the_name_of_the_data_does_not_replace_it(page):
    Path("sheets").mkdir()
    write("export.csv", np.random.default_rng(0).normal(size=(12, 3)), kind=["a", "b"] * 6)
    bring(page, "Add files", "export.csv")
    bring(page, "Choose a sample sheet", write("sheets/export.csv", np.eye(2)))
    expect(page.get_by_text("Another of your files is also named export.csv")).to_be_visible()
    expect(line(page, "Classes")).to_have_text("a (6), b (6)")


def test_a_file_can_become_the_sheet_and_one_that_is_removed_is_deleted(page, app):
    write_study("plasma", 0)
    bring(page, "Add files", "plasma.csv")
    bring(page, "Add files", "plasma sheet.csv")
    button(page.locator(".file", has_text="sheet.csv"), "Use as the sample sheet").click()
    expect(page.locator(".command code")).to_contain_text(
        "plasma.csv --metadata 'plasma sheet.csv'"
    )
    assert list(app.temporary.rglob("plasma sheet.csv"))
    button(page, "Remove plasma sheet.csv").click()
    expect(page.locator(".file")).to_have_count(1)
    assert not list(app.temporary.rglob("plasma sheet.csv"))
    expect(page.locator("section").first).to_be_focused()


def test_menus_keep_what_is_typed_and_go_on_offering_every_class(page):
    X, command = np.random.default_rng(0).normal(size=(18, 2)), page.locator(".command code")
    write("three.csv", X, **{"age, years": X[:, 0] + 50, "kind": ["ash", "elm", "oak"] * 6})
    bring(page, "Add files", "three.csv")
    pick(page, role(page, "age, years").locator(".q-field"), "a covariate")
    page.get_by_label("Classes", exact=True).click()
    for name, chosen in (("ash", "ash (6)"), ("oak", "ash (6), oak (6)")):
        page.get_by_role("option", name=name).click()
        expect(line(page, "Classes")).to_have_text(chosen)
    page.keyboard.press("Escape")

    page.get_by_label("Positive", exact=True).fill("oak")
    page.locator("h1").click()
    expect(command).to_contain_text("--classes ash --classes oak --positive oak")
    page.get_by_label("Positive", exact=True).fill("")
    page.locator("h1").click()
    expect(command).not_to_contain_text("--positive")
    page.get_by_label("Positive", exact=True).fill("a")
    page.get_by_role("option", name="ash").click()
    page.locator("h1").click()
    pick(page, page.get_by_label("Batch", exact=True), "none")
    expect(command).to_contain_text("--positive ash --batch none")


def test_it_works_by_keyboard_alone(page):
    def tab_to(name):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate(
                "name => [document.activeElement.ariaLabel, document.activeElement.innerText]"
                ".includes(name)",
                name,
            ):
                return
        pytest.fail(f"Tab does not reach {name}")

    tab_to("Wines")
    page.keyboard.press("Enter")
    expect(line(page, "Data")).to_contain_text("13 features")
    tab_to("Role of ash")
    page.keyboard.press("Enter")
    expect(page.get_by_role("option", name="ignored")).to_be_visible()
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    expect(line(page, "Data")).to_contain_text("12 features")
    expect(page.get_by_label("Role of ash", exact=True)).to_be_focused()
    tab_to("Run the study")
    page.keyboard.press("Enter")
    expect(button(page, "Save the report")).to_be_visible()
    tab_to("Save the model")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename == "ksda-model.ksda"


def test_a_wide_table_leads_with_its_facts_and_fits_a_narrow_window(page):
    write("wide.csv", np.random.default_rng(0).normal(size=(12, 3000)), kind=["a", "b"] * 6)
    page.set_viewport_size({"width": 400, "height": 800})
    bring(page, "Add files", "wide.csv")
    expect(page.locator("th").first).to_contain_text("kind")
    page.get_by_label("Find a column").fill("X2999")
    expect(page.locator("th")).to_have_count(1)
    expect(role(page, "x2999")).to_contain_text("numbers")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_data_from_the_command_line_is_read_in_place_and_quit_ends_the_app(browser, tmp_path):
    write("rows.csv", np.random.default_rng(0).normal(size=(12, 3)), kind=["a", "b"] * 6)
    with serving(tmp_path, "rows.csv", "--no-browser") as app, browser.new_page() as page:
        page.goto(app.address)
        expect(line(page, "Classes")).to_have_text("a (6), b (6)")
        button(page, "Quit").click()
        button(page, "Yes, quit").click()
        expect(page.locator("h1")).to_contain_text("The app has ended")
        assert app.process.wait(60) == 0
    assert Path("rows.csv").exists()
