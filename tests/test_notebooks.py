"""The notebooks run as they stand, and bear a student's handling."""

import os
import re
import runpy

import nbformat
import pytest
from conftest import ROOT
from nbclient import NotebookClient

FOLDER = ROOT / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
SOLUTIONS = [path for path in NOTEBOOKS if path.stem.endswith("_solutions")]
WORKSHEETS = [path.with_stem(path.stem.removesuffix("_solutions")) for path in SOLUTIONS]


def printed(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    return "\n".join(o.get("text") or o["data"].get("text/plain", "") for o in outputs)


def shown(cell):
    """Its text and pictures, without the identities of widgets."""
    pictures = [o.data["image/png"] for o in cell.outputs if "image/png" in o.get("data", {})]
    text = re.sub(r"(?m)^\w*(Box|Output)\(.*", "", printed([cell]))
    return "".join(text.split()), pictures  # a stream may arrive in any number of pieces


def execute(cells, folder):
    code = [nbformat.v4.new_code_cell(cell.source) for cell in cells if cell.cell_type == "code"]
    notebook = nbformat.v4.new_notebook(cells=code)
    client = NotebookClient(notebook, resources={"metadata": {"path": folder}})
    return client.execute(env=os.environ | {"TQDM_DISABLE": "1"}).cells  # bars depend on timing


def answers(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return [nbformat.v4.new_code_cell(c) for c in re.findall(r"(?s)```python\n(.*?)```", prose)]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path):
    """Run All; then each cell again, from the last to the first; then the worked answers."""
    notebook = nbformat.read(path, 4)
    saved = [cell for cell in notebook.cells if cell.cell_type == "code"]
    again = [cell for cell in saved[::-1] if "timed" not in cell.metadata.get("tags", [])]
    # A cell that builds a graph makes new variables, so those below it must then run again too.
    ending = [] if path in WORKSHEETS else saved + answers(notebook)
    cells = execute(saved + again + ending, tmp_path)
    first = {cell.source: shown(cell) for cell in cells[: len(saved)]}
    for cell in cells[len(saved) :][: len(again)]:
        assert shown(cell) == first[cell.source], cell.source
    printed(cells)

    # The outputs in the repository are current, and so come from the practice data.
    texts = printed(saved), printed(cells[: len(saved)])
    old, new = (
        re.findall(r"\d\.\d{3}(?=\d*\b)|\d+%|✓|✗|/\d+|Not answered", text)[:8] for text in texts
    )
    assert old and old == new
    if path in SOLUTIONS:
        assert not re.search("✗|Not answered| 0/", texts[1])
    if path.stem.startswith("a3"):
        assert f"Score: {200 if path in SOLUTIONS else 0}/200" in texts[1]


@pytest.mark.parametrize("solutions, worksheet", list(zip(SOLUTIONS, WORKSHEETS, strict=True)))
def test_worksheet_is_made_from_its_solutions(solutions, worksheet):
    made = runpy.run_path(FOLDER / "refresh.py")["worksheet"](nbformat.read(solutions, 4))
    sources = [cell.source for cell in nbformat.read(worksheet, 4).cells]
    assert sources == [cell.source for cell in made.cells]
    assert "SOLUTION" not in "".join(sources)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_closing_exercise_has_an_answer(path):
    last = nbformat.read(path, 4).cells[-1].source
    assert last.count("<summary>Answer") == len(re.findall(r"(?m)^\*\*\d\.\*\*", last))


@pytest.mark.parametrize(
    "name, figures",
    [
        ("a1_exam_scores", "-12.009 0.203531 1.68464816 0.203498 -25.161 0.776 89% 0.65893"),
        ("a2_microchips", "3.164509 0.34604 0.219290 0.529003 0.648216 0.686484"),
        ("extra_admissions", "0.049129 0.201331 0.695 0.6825 -3.990 458.52"),
    ],
)
def test_notebook_on_the_original_files(name, figures, shared, tmp_path):
    cells = nbformat.read(FOLDER / f"{name}.ipynb", 4).cells
    switch = next(cell for cell in cells if "\nFOLDER = None" in cell.source)
    switch.source = switch.source.replace("None", repr(os.fspath(shared / "course")))
    text = printed(execute(cells, tmp_path))
    assert [figure for figure in figures.split() if figure not in text] == []
