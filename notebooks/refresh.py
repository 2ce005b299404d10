"""Make each worksheet from its solutions, then run notebooks and save their outputs.

It runs all of them, or those named on the command line.
"""

import copy
import os
import re
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
WIDGET = "application/vnd.jupyter.widget-view+json"
QUIET = os.environ | {"TQDM_DISABLE": "1"}  # no progress bars


def worksheet(solutions):
    """A marked block becomes `raise NotImplementedError`, and a marked value becomes `...`."""
    notebook = copy.deepcopy(solutions)
    for cell in notebook.cells:
        text = cell.source.replace(": solutions\n", "\n")
        block = r"(?s)# BEGIN SOLUTION\n.*?# END SOLUTION"
        text = re.sub(block, "raise NotImplementedError  # your code here", text)
        cell.source = re.sub(r"(?m)^([^=\n]+) = .*  # SOLUTION$", r"\1 = ...  # your answer", text)
    return notebook


def refresh(path):
    notebook, started = nbformat.read(path, 4), time.perf_counter()
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(env=QUIET)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # sliders need their kernel
            cell.outputs = [out for out in cell.outputs if WIDGET not in out.get("data", {})]
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    chosen = list(map(Path, sys.argv[1:])) or sorted(FOLDER.glob("*.ipynb"))
    for path in [path for path in chosen if path.stem.endswith("_solutions")]:
        chosen.append(path.with_stem(path.stem.removesuffix("_solutions")))
        nbformat.write(worksheet(nbformat.read(path, 4)), chosen[-1])
    for path in dict.fromkeys(chosen):
        refresh(path)
