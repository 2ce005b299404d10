import json
import math
import os
from pathlib import Path

import matplotlib
import pytest

from theano_logreg.backend import compiling
from theano_logreg.cli import main

matplotlib.use("Agg")
ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which may not be committed."""
    folder = Path(os.environ.get("THEANO_LOGREG_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not (folder / "expected.json").exists():
        pytest.skip("the original data files are absent; set THEANO_LOGREG_DATA to their folder")
    return folder


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def cli(capsys):
    """Run `theano-logreg fit`. Gives its output, its JSON, or with fails=True its message."""

    def run(*arguments, fails=False):
        code = main(["fit", *map(str, arguments)])
        out, err = capsys.readouterr()
        if fails:
            assert code != 0 and out == "" and err.count("\n") == 1
            return err
        assert (code, err) == (0, "")
        return json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture(params=["NumPy", "Numba"])
def tier(request, monkeypatch):
    """Never compile, or always."""
    monkeypatch.setattr(compiling, "WAIT", math.inf if request.param == "NumPy" else -1)
    return request.param
