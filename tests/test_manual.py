"""The manual's reference pages are written as plain Markdown, so these tests keep them true."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_command

import ksda
from ksda.app import command_line as app
from ksda.assessment import Authentication, Study
from ksda.data.dataset import Dataset
from ksda.study.ranking import Ranking

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")}
API = PAGES["api"]

PUBLIC = {f"ksda.{name}": getattr(ksda, name) for name in ksda.__all__}
PUBLIC |= {f"ksda.criteria.{name}": getattr(ksda.criteria, name) for name in ksda.criteria.__all__}
PUBLIC |= {f"ksda.plots.{name}": getattr(ksda.plots, name) for name in ksda.plots.__all__}
CLASSES = [*filter(inspect.isclass, PUBLIC.values()), Dataset, Study, Authentication, Ranking]
# These two are described by how they differ from KSDA.
LIKE_KSDA = ("ksda.KDA", "ksda.KNDA")


def plain_signature(function):
    """As the page writes it, with neither annotations nor `self`."""
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(plain))


def signatures_of(name, text):
    """Each is parsed and written again, so that line breaks and the kind of quotes do not count."""
    found = re.findall(rf"(?<![\w.]){re.escape(name)}(\((?:[^()]|\([^()]*\))*\))", text)
    return [f"({ast.unparse(ast.parse(f'def f{each}: pass').body[0].args)})" for each in found]


def section_of(kind):
    name = "KSDA" if f"ksda.{kind.__name__}" in LIKE_KSDA else kind.__name__
    heading = f"### {name}\n" if f"### {name}\n" in API else "## Other estimators\n"
    return API.partition(heading)[2].partition("\n##")[0]


def test_the_api_page_names_only_what_is_public():
    assert set(re.findall(r"\bksda(?:\.\w+)+(?=\()", API)) == set(PUBLIC) - set(LIKE_KSDA)


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - set(LIKE_KSDA)))
def test_the_api_page_has_each_signature(name):
    assert signatures_of(name, API) == [plain_signature(PUBLIC[name])]


def test_kda_and_knda_differ_from_ksda_as_the_api_page_says():
    shared = ksda.KSDA().get_params()
    assert all(f"`{name}`" in section_of(ksda.KSDA) for name in shared)
    del shared["n_subclasses"]
    assert ksda.KDA().get_params() == shared
    assert ksda.KNDA().get_params() == shared | {"n_neighbors": 5}


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_the_api_page_has_each_attribute(kind):
    listed = inspect.getdoc(kind).partition("Attributes\n---")[2].partition("\n\n")[0]
    names = re.findall(r"\w+", " ".join(re.findall(r"^\w[\w, ]*", listed, re.M)))
    assert names
    assert [name for name in names if f"`{name}`" not in section_of(kind)] == []


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_the_api_page_has_each_method(kind):
    """A method is public if its docstring has an example, as scikit-learn's own hooks do not."""
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if method.__module__.startswith("ksda") and ">>>" in (inspect.getdoc(method) or ""):
            assert plain_signature(method) in signatures_of(name, section_of(kind)), name


def test_the_manual_names_every_command_and_flag_and_no_other():
    commands = get_command(app).commands
    options = (each for command in commands.values() for each in command.params)
    flags = {flag for each in options for flag in each.opts + each.secondary_opts if "--" in flag}
    reference = PAGES["command-line"] + PAGES.get("app", "")
    assert [name for name in commands if f"`ksda {name}" not in reference] == []
    assert flags - set(re.findall(r"--[a-z][a-z-]*", reference)) == set()

    # The other pages also show the flags of the benchmarks and of other programs.
    guides = [text for page, text in PAGES.items() if page not in ("benchmarks", "development")]
    text = re.sub(r"python -m [^`]*", "", "".join(guides))
    not_ours = set(re.findall(r"--[a-z][a-z-]*", text)) - flags - {"--help", "--version"}
    assert not_ours == set()
