"""The notebooks and the examples in the docs run as they stand."""

import os
import re
import shlex
import shutil

import nbformat
import pytest
from conftest import ROOT
from nbclient import NotebookClient

import theano_logreg as tl

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def printed(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    return "\n".join(o.get("text") or o["data"].get("text/plain", "") for o in outputs)


def execute(notebook, folder):
    return printed(NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute())


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path):
    notebook = nbformat.read(path, 4)
    saved, fresh = printed(notebook), execute(notebook, tmp_path)
    # The outputs in the repository are current, and so come from the practice data.
    figures = [re.findall(r"\d\.\d{4}(?=\d*\b)", text)[:8] for text in (saved, fresh)]
    assert saved and figures[0] == figures[1]
    if path.stem.startswith("6"):
        assert f"Score: {200 if 'solutions' in path.stem else 0}/200" in fresh


@pytest.mark.parametrize(
    "number, figures",
    [
        (0, "-12.009 0.203531 1.68464816 0.203498 -25.161 0.776 89% 0.65893"),
        (1, "3.164509 0.34604 0.219290 0.529003 0.648216 0.686484"),
        (2, "0.049129 0.201331 0.695 0.6825 -3.990 458.52"),
    ],
)
def test_notebook_on_the_original_files(number, figures, shared, tmp_path):
    notebook = nbformat.read(NOTEBOOKS[number], 4)
    switch = next(cell for cell in notebook.cells if "FOLDER = None" in cell.source)
    switch.source = switch.source.replace("None", repr(os.fspath(shared / "course")))
    text = execute(notebook, tmp_path)
    assert [figure for figure in figures.split() if figure not in text] == []


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_examples(path, tmp_path, monkeypatch, capsys, cli):
    """Python blocks run in order, and a text block after one is part of what it prints."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    text, names = path.read_text(encoding="utf-8"), {}
    for code, shown in re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.S):
        exec(code, names)
        assert shown in capsys.readouterr().out
    for arguments in re.findall(r"theano-logreg fit (data/[^`\n]*)", text):
        assert cli(*shlex.split(arguments))
    for link in re.findall(r"\]\(([^):#]+)[)#]", text):
        assert (path.parent / link).exists()


def test_every_public_name_exists_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in tl.__all__ if not getattr(tl, name) or f"`{name}" not in manual] == []
