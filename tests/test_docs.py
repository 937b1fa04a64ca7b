"""The examples in the docs run, and the reference names everything public."""

import dataclasses
import doctest
import inspect
import re
import runpy
import shlex
import shutil

import pytest
from helpers import ROOT, command

import fitline
from fitline import sklearn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    runpy.run_path("page.py")
    for line in re.findall(r"(?:^| )fitline (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        done = command(*shlex.split(line))
        assert done.returncode == 0, done.stderr


def public_objects():
    """Each public name, and each public member of `Model` and `Table`."""
    objects = {name: getattr(fitline, name) for name in fitline.__all__}
    objects |= {f"sklearn_{name}": getattr(sklearn, name) for name in sklearn.__all__}
    for kind in (fitline.Model, fitline.Table):
        objects |= {f"{kind.__name__}.{name}": getattr(kind, name) for name in dir(kind) if name[0] != "_"}
    return objects


@pytest.mark.parametrize("name", public_objects())
def test_docstrings(name, tmp_path, monkeypatch):
    """Each names its arguments, and its example gives what it says. A member of `Model` continues the class's."""
    thing = public_objects()[name]
    text = inspect.getdoc(thing)
    assert text
    if "." not in name:
        assert ">>>" in text
    if inspect.isfunction(thing) or dataclasses.is_dataclass(thing) or name.startswith("sklearn_"):
        parameters = inspect.signature(thing).parameters.values()
        arguments = {each.name for each in parameters if each.name != "self" and each.name[0] != "_"}
        assert arguments <= set(re.findall(r"\w+", text))
    if name.startswith("Model."):
        text = f"{inspect.getdoc(fitline.Model)}\n\n{text}"
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(text, {"fitline": fitline}, name, None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_is_complete():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text()))
    public = [
        name
        for name in (*fitline.__all__, *dir(fitline.Model), *set(dir(fitline.Table)) - set(dir(dict)))
        if name[0] != "_"
    ]
    assert set(public) <= words
