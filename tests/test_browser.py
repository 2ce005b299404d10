"""A trace in JupyterLab: a first untrusted open, stepping, and save and reopen."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest
from conftest import ROOT

playwright = pytest.importorskip("playwright.sync_api")
pytest.importorskip("jupyterlab")
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium or Chrome on the PATH")
NAME = "b2_inside_the_graph.ipynb"
SCREEN = {"width": 1366, "height": 768}


@pytest.fixture
def address(tmp_path):
    """A JupyterLab of our own, which has never signed a notebook."""
    shutil.copy(ROOT / "notebooks" / NAME, tmp_path)
    folders = ["JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"]
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={20_000 + secrets.randbelow(20_000)}",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            for _ in range(600):
                time.sleep(0.1)
                if list(tmp_path.glob("JUPYTER_RUNTIME_DIR/jpserver-*.html")):
                    break
            (record,) = tmp_path.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")
            info = json.loads(record.read_text())
            yield f"{info['url']}lab/tree/{NAME}?token={info['token']}"
        finally:
            server.terminate()


def command(page, name):
    page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)


def step_back_to_the_start(page):
    trace = page.locator(".theano-logreg-trace").first
    slider = trace.locator("input[type=range]")
    slider.wait_for()
    size = trace.bounding_box()
    assert size["height"] < SCREEN["height"] - 200
    last = trace.screenshot()
    slider.fill(slider.get_attribute("min"))
    assert trace.screenshot() != last
    assert [trace.bounding_box()[side] for side in ("width", "height")] == [
        size["width"],
        size["height"],
    ]


def test_a_trace_survives_a_students_handling(address):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport=SCREEN)
        page.set_default_timeout(120_000)
        page.goto(address)

        still = page.locator(".theano-logreg-trace img").first
        still.wait_for(state="attached")
        page.wait_for_function("image => image.naturalWidth > 300", arg=still.element_handle())
        assert page.locator(".theano-logreg-trace input").count() == 0  # it is untrusted
        assert "<text" not in page.locator(".jp-Notebook").inner_text()

        page.get_by_text("| Idle").wait_for()
        command(page, "notebook:run-all-cells")
        command(page, "notebook:move-cursor-up")
        command(page, "docmanager:save")
        for _ in "as it was run", "as it was saved":
            page.locator(".jp-WindowedPanel-outer").first.evaluate("panel => panel.scrollTo(0, 0)")
            step_back_to_the_start(page)
            page.reload()
