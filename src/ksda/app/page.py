"""The app's two pages: a study, and the use of a model. Each shows one desk in three steps."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib.resources import files

from nicegui import ui

from ksda.app.commands import COMMANDS
from ksda.app.controls import (
    button,
    careful_button,
    chooser,
    control,
    first_rows,
    mistake,
    part,
    text,
    watch,
)
from ksda.app.desk import Desk, as_typed
from ksda.cli.study import EXAMPLES, write_example

_PAGES = {"study": "Study your data", "model": "Use a model"}
_DATA_SLOTS = {
    "study": (
        "Your data",
        "A table; or for spectra, recordings or images, the one folder that holds a folder for "
        "each class. Several tables are blocks of measurements on the same samples.",
    ),
    "model": ("New samples", "Files or a folder, of the kind that the model was made from."),
}
_ACTIONS = {"fit": "Run the study", "predict": "Get the answers", "evaluate": "Validate the model"}
_SAVES = {
    ".html": "Save the report",
    ".xlsx": "Save the answers",
    ".zip": "Save the tables and figures",
    ".ksda": "Save the model",
}
_LEADING = ("target", "groups", "batch", "classes", "positive", "normalize", "paired")
# The app sets the first few itself, and a scheduler would send the rows to another computer.
_NO_CONTROL = ("data", "model", "metadata", "output", "report", "export", "as_json", "scheduler")


def show(desks: dict[str, Desk], name: str, quit_app: Callable[[], None]) -> None:
    desk = desks[name]
    _head(name, quit_app)
    text("h1", _PAGES[name])
    aim = text("p", "").classes("subtitle")
    watch(desk, aim, lambda: COMMANDS[desk.command].help, aim.set_text)
    with ui.element("section"):
        text("h2", "1. Bring your files")
        _files(desk)
    with ui.element("section") as check:
        text("h2", "2. Check what was understood")
        _understood(desk)
    with ui.element("section") as run:
        text("h2", "3. Run it")
        _run(desk)
    watch(desk, check, lambda: bool(desk.reading or desk.seen.words), check.set_visibility)
    watch(desk, run, lambda: bool(desk.has_inputs or desk.running), run.set_visibility)
    part(desk, lambda: desk.done, partial(_results, desk, desks["model"]))
    text("footer", "Your files stay on this computer. The app's copies are removed when it ends.")


def _head(name: str, quit_app: Callable[[], None]) -> None:
    ui.page_title(f"{_PAGES[name]}: ksda")
    ui.colors(primary="var(--accent)")
    own, report = files("ksda.app"), files("ksda.report") / "templates"
    for sheet in (report / "theme.css", report / "page.css", own / "app.css"):
        ui.add_head_html(f"<style>{sheet.read_text('utf-8')}</style>")
    ui.add_head_html(f"<script>{(own / 'app.js').read_text('utf-8')}</script>")

    def say_goodbye() -> None:
        ui.run_javascript("sayGoodbye('The app has ended. You can close this tab.')")
        quit_app()

    with ui.element("nav"):
        text("strong", "ksda").classes("title")
        for other, title in _PAGES.items():
            ui.link(title, f"/{other}").props("aria-current=page" if other == name else "")
        careful_button("Quit", "Quit the app?", say_goodbye, lambda: True)


def _files(desk: Desk) -> None:
    with ui.element().classes("slots"):
        if desk.name == "model":
            with _slot(desk, "model", "The model", "A .ksda file that you saved after a study."):
                chooser(desk, "Choose a model", "model")
        with _slot(desk, "data", *_DATA_SLOTS[desk.name]):
            chooser(desk, "Add files", "data", "multiple")
            chooser(desk, "Add a folder", "data", "webkitdirectory")
        title = "A sample sheet, if you have one"
        with _slot(desk, "metadata", title, desk.parameters["metadata"].help):
            chooser(desk, "Choose a sample sheet", "metadata")
    text("p", "").classes("copying caption").props("role=status")
    ui.on("brought", lambda event: _brought(desk, **event.args))
    notice = text("p", "").classes("caution notice").props("role=status")
    watch(desk, notice, lambda: desk.notice, notice.set_text)
    with ui.element().classes("buttons"):
        if desk.name == "study":
            with ui.element().classes("buttons") as examples:
                text("span", "Or start from an example:")
                for example in EXAMPLES:
                    button(example.capitalize(), partial(_example, desk, example)).props("flat")
            watch(desk, examples, lambda: "data" not in desk.choices, examples.set_visibility)
        again = careful_button(
            "Start again", "Start again?", desk.clear, lambda: bool(desk.done or desk.running)
        )
        watch(desk, again, lambda: bool(desk.choices), again.set_visibility)


def _slot(desk: Desk, parameter: str, title: str, advice: str) -> ui.element:
    """Lists the files that were brought for a parameter, and returns the place for its buttons."""

    def listing() -> None:
        for file in desk.values(parameter):
            with ui.element().classes("file"):
                text("bdi", file)
                if len(desk.values(parameter)) > 1 and "metadata" not in desk.choices:
                    as_sheet = partial(desk.drop, parameter, file, metadata=file)
                    button("Use as the sample sheet", as_sheet).props("flat dense")
                remove = button("Remove", partial(desk.drop, parameter, file)).props("flat dense")
                remove.props["aria-label"] = f"Remove {file}"

    with ui.element().classes("slot"):
        text("h3", title)
        text("p", advice).classes("caption")
        box = part(desk, lambda: (desk.values(parameter), desk.values("metadata")), listing)
        box.classes("files")
        return ui.element().classes("buttons")


def _brought(desk: Desk, parameter: str, upload: int, refusal: str) -> None:
    """The browser has sent all the files that were chosen, or has been refused."""
    arrived = desk.arriving(int(upload))
    if refusal:
        shutil.rmtree(arrived, ignore_errors=True)
        desk.notice = refusal
        desk.changed()
    else:
        desk.take(parameter, arrived)


def _example(desk: Desk, name: str) -> None:
    desk.take("data", write_example(name, desk.new_folder()).parent)


def _understood(desk: Desk) -> None:
    def lines() -> None:
        mistake(desk, desk.seen)
        with ui.element("dl").classes("lines"):
            for label, line in desk.preview.lines.items():
                with ui.element():
                    text("dt", label)
                    text("dd", line)
        if not desk.seen.mistake:
            text("p", desk.seen.remarks).classes("remarks")

    status = text("p", "").classes("reading").props("role=status")
    watch(desk, status, lambda: "Reading…" if desk.reading else "", status.set_text)
    part(desk, lambda: desk.seen, lines)
    first_rows(desk)
    if desk.name == "model":
        aims = {"predict": "Answer the new samples", "evaluate": "Validate it on labelled samples"}
        aim = ui.radio(aims, on_change=lambda event: desk.aim_at(event.value)).props("inline")
        watch(desk, aim, lambda: desk.command, aim.set_value)
    part(desk, lambda: desk.command, partial(_settings, desk))


def _settings(desk: Desk) -> None:
    """The flags that settle a study stand in view, and the others under the titles of --help."""
    leading = [name for name in _LEADING if name in desk.parameters and desk.command != "predict"]
    panels = defaultdict(list)
    for name, flag in desk.parameters.items():
        if name not in (*leading, *_NO_CONTROL):
            panels[flag.rich_help_panel or "Other questions"].append(name)

    def controls(names: list[str]) -> None:
        with ui.element().classes("controls"):
            for name in names:
                control(desk, name)

    controls(leading)
    for title, names in panels.items():
        with ui.element("details"):
            summary = text("summary", title)
            watch(desk, summary, partial(_with_count, desk, title, names), summary.set_text)
            controls(names)


def _with_count(desk: Desk, title: str, names: list[str]) -> str:
    n_set = len(desk.choices.keys() & names)
    return f"{title}: {n_set} set" if n_set else title


def _run(desk: Desk) -> None:
    with ui.element().classes("buttons"):
        start, cancel = button("", desk.run, leads=True), button("Cancel", desk.cancel)
        stage = text("span", "").props("role=status")
    bar = ui.element("progress").props('aria-label="Progress"')

    def show_progress(_: object) -> None:
        start.set_text(_ACTIONS[desk.command])
        # A button that is really disabled would lose the keyboard's focus.
        start.props["aria-disabled"] = "true" if desk.running else "false"
        start.update()
        for element in (cancel, stage, bar):
            element.set_visibility(bool(desk.running))
        stage.set_text(f"{desk.attempt.stage or 'Reading'}…")
        share = desk.attempt.share_done
        bar.props(remove="value").props("" if share is None else f"value={share:.2f}")

    def stopped() -> None:
        if desk.attempt.mistake != desk.seen.mistake:
            mistake(desk, desk.attempt)
        elif desk.attempt.mistake:
            ui.run_javascript("goTo('.caution[role=alert]')")  # it has been asked already

    def progress() -> object:
        return desk.command, desk.running, desk.attempt.stage, desk.attempt.share_done

    watch(desk, bar, progress, show_progress)
    part(desk, lambda: desk.attempt.mistake, stopped)
    text("p", "This command does the same, in a folder that holds your files:").classes("caption")
    with ui.element().classes("command"):
        typed = text("code", "")
        button("Copy the command", lambda: None).on("click", js_handler="copyCommand")
    watch(desk, typed, lambda: as_typed(desk.words()), typed.set_text)


def _results(desk: Desk, for_models: Desk) -> None:
    if desk.done is None:
        return

    def use_model() -> None:
        arrived = desk.new_folder()
        shutil.copy(desk.results[".ksda"], arrived)
        for_models.take("model", arrived)
        ui.navigate.to("/model")

    with ui.element("section").classes("results"):
        text("h2", "Results")
        stale = text("p", f"These are from before your last change: {as_typed(desk.done.words)}")
        watch(desk, stale.classes("caution"), lambda: desk.is_stale, stale.set_visibility)
        with ui.element().classes("buttons"):
            for suffix, path in desk.results.items():
                button(_SAVES[suffix], partial(ui.download.file, path), leads=True)
            if ".ksda" in desk.results:
                button("Use this model", use_model)
            ui.link("Open the report alone", f"/{desk.name}/report", new_tab=True)
        text("p", desk.done.remarks).classes("remarks caption")
        ui.element("iframe").props(f'title="The report" src="/{desk.name}/report"')
    if ui.context.client.has_socket_connection:  # they have just come, rather than been reloaded
        ui.run_javascript("goTo('.results')")
