"""`help()` is the reference: everything public has numpydoc sections, and its example runs."""

import doctest
import inspect
import pydoc
import typing

import matplotlib.pyplot as plt
import pytest

import ksda


def public_things():
    """By name: the classes and functions, and the methods that ksda itself gives those classes."""
    things = [getattr(ksda, name) for name in ksda.__all__]
    things += [getattr(m, name) for m in (ksda.criteria, ksda.plots) for name in m.__all__]
    for kind in list(filter(inspect.isclass, things)):
        methods = (getattr(kind, name) for name in dir(kind) if not name.startswith("_"))
        things += [m for m in methods if inspect.isfunction(m) and m.__module__.startswith("ksda")]
    return {thing.__qualname__: thing for thing in things}


THINGS = public_things()


@pytest.mark.parametrize("name", THINGS)
def test_a_docstring_names_each_parameter_and_its_example_runs(name, tmp_path, monkeypatch):
    thing, text = THINGS[name], inspect.getdoc(THINGS[name])
    result = "Attributes" if inspect.isclass(thing) else "Returns"
    parameters = text.partition("Parameters\n---")[2].partition(f"{result}\n---")[0]
    assert f"{result}\n---" in text
    assert [p for p in inspect.signature(thing).parameters if p not in parameters + "self"] == []

    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.parametrize("name", THINGS)
def test_a_signature_is_short_enough_to_read(name):
    signature = inspect.signature(THINGS[name])
    bare = ", ".join(str(p.replace(annotation=p.empty)) for p in signature.parameters.values())
    assert len(str(signature)) - len(bare) < 130  # what the types add


def test_help_opens_with_the_parameters_and_their_defaults():
    opening = pydoc.render_doc(ksda.KSDA, renderer=pydoc.plaintext).partition("Kernel subclass")[0]
    assert "n_components=None" in opening
    assert "Sequence" not in opening
    assert list(inspect.signature(ksda.KSDA).parameters)[:2] == ["n_components", "structure"]
    assert typing.get_type_hints(ksda.assess)["cv"] is int
