"""The examples in the docs and docstrings run as they stand, and an editor can see the names."""

import ast
import doctest
import graphlib
import importlib.util
import inspect
import re
import shlex
import shutil
import warnings
from pathlib import Path

import jedi
import numpy as np
import pooch
import pytensor
import pytensor.tensor as pt
import pytest
from conftest import ROOT

import theano_logreg as tl

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL = ("torch", "jax")  # too large to require


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_examples(path, tmp_path, monkeypatch, capsys, cli):
    """Python blocks run in order, and a text block after one is part of what it prints."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    text, names = path.read_text(encoding="utf-8"), {}
    absent = [f"import {name}" for name in OPTIONAL if not importlib.util.find_spec(name)]
    for code, shown in re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.S):
        if not any(line in code for line in absent):
            exec(code, names)
            assert shown in capsys.readouterr().out
    for arguments in re.findall(r"theano-logreg fit (data/[^`\n]*)", text):
        assert cli(*shlex.split(arguments))
    for link in re.findall(r"\]\(([^):#]+)[)#]", text) + re.findall(r'src="(.*?)"', text):
        assert (path.parent / link).exists()


def fetch_practice_data(store, name, **options):
    """In the place of the network."""
    store.abspath.mkdir(parents=True, exist_ok=True)
    X, y = tl.load_exams()
    X.assign(y=y).to_csv(store.abspath / name, header=False, index=False)


@pytest.mark.parametrize("name", tl.__all__)
def test_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pooch.Pooch, "fetch", fetch_practice_data)
    thing = getattr(tl, name)
    text = inspect.getdoc(thing)
    assert f"`{name}" in (ROOT / "docs/api.md").read_text(encoding="utf-8")
    if inspect.isfunction(thing) or name in ("Model", "LogisticRegression", "Run"):
        prose = text.split(">>>")[0]
        assert [p for p in inspect.signature(thing).parameters if p not in prose] == []

    names = {"tl": tl, "np": np, "pt": pt, "pytensor": pytensor, "warnings": warnings, "Path": Path}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried and not failed


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # jedi leaves its cache files open
def test_an_editor_completes_every_name_with_its_signature():
    project, environment = jedi.Project(ROOT), jedi.InterpreterEnvironment()
    script = jedi.Script(
        "import theano_logreg as tl\ntl.", project=project, environment=environment
    )
    found = {completion.name: completion for completion in script.complete()}
    assert len(tl.__all__) > 40
    for name in tl.__all__:
        assert found[name].docstring(raw=True)
        assert name == "by_hand" or found[name].get_signatures()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            options = [base, *(base / alias.name for alias in node.names)]
            yield from (p.with_suffix(".py") for p in options if p.with_suffix(".py").exists())


def test_no_import_circle_and_autodiff_knows_no_model():
    package = ROOT / "theano_logreg"
    graph = {path: set(imports(path)) for path in package.rglob("*.py")}
    graphlib.TopologicalSorter(graph).prepare()
    used = {p for path in package.glob("autodiff/*.py") for p in graph[path]}
    assert used and not {p.parent.name for p in used} & {"course", "fitting", "solver"}
    assert package / "model.py" not in used
