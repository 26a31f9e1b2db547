"""The page's parts: text, a control for any flag, a mistake, and the table of first rows.

Users' text only ever becomes an element's text or a property's value. It is never read as markup.
"""

import json
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from nicegui import ui

from ksda.app.commands import Outcome
from ksda.app.desk import Desk
from ksda.cli.options import CHOICES

# The flags that give a column a role, and what the table calls each.
_ROLES = {
    "target": "the labels",
    "groups": "the groups",
    "batch": "the batches",
    "id_column": "an ID",
    "keep": "a feature",
    "categorical": "categories",
    "covariates": "a covariate",
    "weights": "the weights",
    "ignore": "ignored",
}
_ANSWERS = {True: "yes", False: "no", None: "Take it back"}
_FIELD = "outlined dense stack-label options-dense"
_COLUMNS_SHOWN, _MOST_SUGGESTIONS, _MOST_BUTTONS = 16, 300, 8


def text(tag: str, content: str) -> ui.label:
    label = ui.label(content)
    label.tag = tag
    return label


def button(label: str, action: Callable[[], Any], *, leads: bool = False) -> ui.button:
    look = "unelevated" if leads else "outline"
    return ui.button(label, on_click=action).props(f"{look} no-caps")


def careful_button(
    label: str, question: str, action: Callable[[], None], is_at_stake: Callable[[], bool]
) -> ui.button:
    """It asks first, if something could be lost."""
    with ui.dialog() as dialogue, ui.card():
        text("p", f"{question} Results that you have not saved will be removed.")
        with ui.element().classes("buttons"):
            button(f"Yes, {label.lower()}", action, leads=True).on_click(dialogue.close)
            button("Go back", dialogue.close)
    return button(label, lambda: dialogue.open() if is_at_stake() else action()).props("flat")


def watch(
    desk: Desk, element: ui.element, value: Callable[[], Any], show: Callable[[Any], Any]
) -> None:
    """Show the value now, and again whenever it changes, for as long as the element is there."""
    shown = value()

    def update() -> bool:
        nonlocal shown
        if not element.is_deleted and (now := value()) != shown:
            shown = now
            show(now)
        return not element.is_deleted

    desk.watchers.append(update)  # before those of its children, which a change may remove
    show(shown)


def part(desk: Desk, value: Callable[[], Any], draw: Callable[[], None]) -> ui.element:
    """A part of the page that is drawn anew when the value changes. The rest keeps its focus."""
    box = ui.element()

    def redraw(_: object) -> None:
        box.clear()
        with box:
            draw()

    watch(desk, box, value, redraw)
    return box


def chooser(desk: Desk, label: str, parameter: str, kind: str = "") -> None:
    """The browser opens its dialogue only during a click, so app.js takes it from here."""
    arguments = ", ".join(map(json.dumps, (desk.name, parameter, kind)))
    button(label, lambda: None).on("click", js_handler=f"() => bring({arguments})")


def control(desk: Desk, name: str) -> None:
    """Its label, its help and its suggestions all come from the flag."""
    flag = desk.parameters[name]

    def choose() -> None:
        is_idle = field.value is False and not flag.secondary_opts  # a box without its tick
        desk.choose(**{name: None if is_idle else field.value})

    with ui.element().classes("control"):
        label = flag.opts[0].removeprefix("--").replace("-", " ")
        field = _field(desk, name, "ID" if label == "id" else label.capitalize())
        watch(desk, field, lambda: desk.choices.get(name), partial(_set_value, field))
        if isinstance(field, ui.input):
            field.on("change", choose, args=[])  # on Enter or on leaving it, so not for half a word
        else:
            field.on_value_change(choose)
        with text("p", flag.help.removesuffix("May be repeated.")).classes("caption"):
            text("code", flag.opts[0])


def _field(desk: Desk, name: str, label: str) -> Any:
    flag = desk.parameters[name]
    if flag.is_flag and not flag.secondary_opts:
        return ui.checkbox(label).props("dense")
    if flag.is_flag:
        return ui.select({True: "yes", False: "no"}, label=label, clearable=True).props(_FIELD)
    field: Any
    if flag.multiple or flag.metavar in ("COLUMN", "CLASS") or name in CHOICES:
        field = ui.select([], label=label, multiple=flag.multiple, new_value_mode="add-unique")
        field.props("clearable").props("use-chips" if flag.multiple else "")
        watch(desk, field, lambda: _suggestions(desk, name), field.set_options)
        _keep_what_is_typed(desk, name, field)
    else:
        field = ui.input(label)

    def hint() -> str:
        guess = desk.preview.guessed.get(name)
        return "" if name in desk.choices or guess is None else f"found: {guess!r}"

    watch(desk, field, hint, partial(field.props.__setitem__, "placeholder"))
    return field.props(_FIELD)


def _keep_what_is_typed(desk: Desk, name: str, menu: ui.select) -> None:
    """By itself a menu forgets its text when the user leaves it without pressing Enter."""
    typed: str | None = None

    def note(text: str | None) -> None:
        nonlocal typed
        typed = text

    def leave() -> None:
        if typed == "" and not menu.multiple:
            _answer(desk, name, None)
        elif typed and (menu.multiple or typed not in (menu.value or "")):  # else it was a search
            _answer(desk, name, typed)
        note(None)

    menu.on("input-value", lambda event: note(event.args))
    menu.on_value_change(lambda: note(None))
    menu.on("blur", leave, args=[])


def _set_value(field: Any, value: Any) -> None:
    if isinstance(field, ui.checkbox):
        value = bool(value)
    elif isinstance(field, ui.select) and field.multiple:
        value = list(value or [])
    field.set_value(value)


def _suggestions(desk: Desk, name: str) -> list[str]:
    """Any other value may be typed. Those that are chosen must be listed, or they would be lost."""
    metavar, preview = desk.parameters[name].metavar or "", desk.preview
    known = list(CHOICES.get(name, ()))
    if name in ("groups", "batch"):
        known.append("none")
    if metavar.startswith("COLUMN"):
        known += list(islice(preview.cells, _MOST_SUGGESTIONS))
    elif metavar.startswith("CLASS"):
        known += preview.classes
    asked = desk.attempt.choices.get(name) or desk.seen.choices.get(name, [])
    return list(dict.fromkeys([*map(str, filter(None, asked)), *known, *desk.values(name)]))


def mistake(desk: Desk, outcome: Outcome) -> None:
    """The command's own message, with the controls that mend it and the answers that it offers."""
    if not outcome.mistake:
        return
    with ui.element().classes("caution").props("role=alert"):
        text("p", outcome.mistake)
        for name, answers in outcome.choices.items():
            with ui.element().classes("answers"):
                if name == "metadata":
                    chooser(desk, "Choose a sample sheet", name)
                elif name in desk.parameters:
                    control(desk, name)
                    _quick_answers(desk, name, answers)


def _quick_answers(desk: Desk, name: str, answers: list[Any]) -> None:
    """Many answers are only listed in the control's own menu."""
    for answer in answers if len(answers) <= _MOST_BUTTONS else ():
        is_word = answer is None or isinstance(answer, bool)
        button(_ANSWERS[answer] if is_word else str(answer), partial(_answer, desk, name, answer))


def _answer(desk: Desk, name: str, answer: object) -> None:
    value: object = answer if answer is None or isinstance(answer, bool) else str(answer)
    if answer is not None and desk.parameters[name].multiple:
        value = list(dict.fromkeys([*desk.values(name), value]))
    desk.choose(**{name: value})


def first_rows(desk: Desk) -> None:
    """Each column's first cells, below its role. A wide table shows those that are searched for."""
    search = ui.input("Find a column", on_change=desk.changed).props(f"{_FIELD} debounce=300")
    search.classes("search")
    watch(desk, search, lambda: len(desk.preview.cells) > _COLUMNS_SHOWN, search.set_visibility)

    def shown() -> dict[str, list[str]]:
        cells = desk.preview.cells
        wanted = search.value.casefold() if search.visible else ""
        names = (name for name in cells if wanted in name.casefold())
        return {name: cells[name] for name in islice(names, _COLUMNS_SHOWN)}

    def draw() -> None:
        columns, n_columns = shown(), len(desk.preview.cells)
        if columns:
            _table(desk, columns)
        if len(columns) < n_columns:
            text("p", f"These are {len(columns)} of {n_columns:,} columns.").classes("caption")

    part(desk, lambda: (shown(), len(desk.preview.cells), desk.command), draw)


def _table(desk: Desk, columns: dict[str, list[str]]) -> None:
    with ui.element().classes("first-rows"), ui.element("table"):
        with ui.element("tr"):
            for name in columns:
                with text("th", name).props("scope=col"):
                    _role(desk, name)
        for row in zip(*columns.values(), strict=False):
            with ui.element("tr"):
                for cell in row:
                    text("td", cell)


def _role(desk: Desk, column: str) -> None:
    """The empty key stands for no flag, which leaves the role to the reader."""
    flags = [flag for flag in _ROLES if flag in desk.parameters]
    menu = ui.select({"": ""}, value="").props("outlined dense options-dense")
    menu.props["aria-label"] = f"Role of {column}"

    def state() -> tuple[str, str, bool]:
        role = desk.preview.roles.get(column, "")
        return desk.flag_naming(column, flags) or "", role, column in desk.preview.features

    def show(now: tuple[str, str, bool]) -> None:
        flag, role, is_feature = now
        # The labels' column is freed by choosing another, since a study must have one.
        offered = {"target", flag} if role == _ROLES["target"] else set(flags)
        options = {each: _ROLES[each] for each in flags if each in offered}
        menu.set_options({"": "automatic" if flag or not role else role} | options, value=flag)
        menu.classes(replace="given" if flag else "fact" if role and not is_feature else "")

    watch(desk, menu, state, show)

    def assign() -> None:
        if menu.value != state()[0]:
            desk.assign(column, menu.value, flags)

    menu.on_value_change(assign)
