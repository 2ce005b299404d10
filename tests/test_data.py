"""Features, the practice data and the download."""

import functools
import hashlib
import http.server
import socket
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import theano_logreg as tl
from theano_logreg import datasets


def test_map_feature_is_in_the_courses_order():
    a, b = np.array([2.0, -1.5]), np.array([3.0, 0.5])
    course = [a ** (i - j) * b**j for i in range(7) for j in range(i + 1)]
    assert_allclose(tl.map_feature(a, b), np.transpose(course))
    assert_array_equal(tl.map_feature(2, 3, degree=2), [[1, 2, 3, 4, 6, 9]])
    with pytest.raises(ValueError, match="x2 must have 2 values"):
        tl.map_feature(a, [1, 2, 3])


@pytest.mark.parametrize("make, expected", [(tl.zscore, [3, 0]), (tl.minmax, [2, 0])])
def test_scaling_applies_to_new_rows_and_survives_a_constant(make, expected):
    scale = make(pd.DataFrame({"a": [1, 2, 3], "b": [0.1] * 3}))
    assert_allclose(scale([5, 0.1]), [expected])
    assert_allclose(scale(pd.DataFrame({"b": [0.1], "a": [5]})), [expected])
    with pytest.raises(ValueError, match="lacks the column.* b"):
        scale(pd.DataFrame({"a": [5]}))


def test_the_script_draws_the_committed_data(tmp_path):
    subprocess.run([sys.executable, ROOT / "data/make_practice_data.py", tmp_path], check=True)
    for name, shape in {"exams": (100, 2), "microchips": (118, 2), "admissions": (400, 3)}.items():
        X, y = getattr(tl, f"load_{name}")()
        drawn = pd.read_csv(tmp_path / f"practice_{name}.csv")
        assert X.shape == shape and X.equals(drawn[X.columns]) and y.equals(drawn[y.name])


@pytest.mark.filterwarnings("ignore::theano_logreg.SeparationWarning")
def test_the_microchips_overfit_and_underfit():
    X, y = tl.load_microchips()
    fits = {k: tl.LogisticRegression(k, degree=6).fit(X, y) for k in (0, 1, 100)}
    seen = {k: fit.score(X, y) for k, fit in fits.items()}
    unseen = {k: cross_val_score(fit, X, y).mean() for k, fit in fits.items()}
    assert seen[0] > seen[1] > seen[100] + 0.1 and not fits[0].separated_
    assert unseen[1] > max(unseen[0], unseen[100]) + 0.1


def test_a_folder_without_the_file_is_no_reason_to_use_practice_data(tmp_path):
    with pytest.raises(FileNotFoundError, match="ex2data1.txt"):
        tl.load_exams(tmp_path)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves one made-up file, and returns a function that pins it with a hash."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "ex2data1.txt").write_text("1,2,0\n3,4,1\n")
    handler = functools.partial(Quiet, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()

        def pin(content=b"1,2,0\n3,4,1\n", port=running.server_port):
            entry = f"http://127.0.0.1:{port}/", hashlib.sha256(content).hexdigest()
            monkeypatch.setattr(datasets, "COURSE_FILES", {"ex2data1.txt": entry})

        yield pin
        running.shutdown()


def test_download(server, tmp_path):
    server()
    folder = tl.download_course_data(tmp_path / "new")
    assert tl.load_exams(folder)[0].to_numpy().tolist() == [[1, 2], [3, 4]]
    (folder / "ex2data1.txt").write_text("my own edits")
    with pytest.raises(FileExistsError):
        tl.download_course_data(folder)
    assert (folder / "ex2data1.txt").read_text() == "my own edits"


def test_download_with_a_wrong_hash(server, tmp_path):
    server(b"something else")
    with pytest.raises(ValueError, match="ex2data1.txt has the wrong hash"):
        tl.download_course_data(tmp_path / "new")
    assert not list((tmp_path / "new").iterdir())


def test_download_with_no_connection(server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server(port=closed.getsockname()[1])
        with pytest.raises(ConnectionError, match="Could not download"):
            tl.download_course_data(tmp_path / "new")


def test_the_pinned_hashes_are_those_of_the_originals(shared):
    for name, (_, sha256) in datasets.COURSE_FILES.items():
        assert hashlib.sha256((shared / "course" / name).read_bytes()).hexdigest() == sha256
