"""The examples in the docs run, and the reference names everything public."""

import re
import runpy
import shlex
import shutil

import pytest
from helpers import ROOT, command

import fitline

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


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_is_complete():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text()))
    public = [name for name in (*fitline.__all__, *dir(fitline.Model), *dir(fitline.Table)) if name[0] != "_"]
    assert set(public) <= words
