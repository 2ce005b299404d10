"""Run notebooks and save their outputs: all of them, or those named on the command line.

A saved widget needs its kernel, so only the still that stands in for it is kept.
"""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb"))):
    notebook, started = nbformat.read(path, 4), time.perf_counter()
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - started:.0f} s")
