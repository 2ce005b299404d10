"""The three data sets: practice versions that ship with the package, or the course's own."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd

from .tables.read import read_table

type Folder = str | os.PathLike[str] | None

_EXERCISE_2 = (
    "https://raw.githubusercontent.com/dibgerge/ml-coursera-python-assignments/"
    "d901c1ca71766bda9d5994af4a27a44f82ae3ae5/Exercise2/Data/"
)
_TUTORIAL = (
    "https://raw.githubusercontent.com/piyush2896/CodeFlaunt/"
    "df2278f8bb15f36d13719fcda8a0d99464fdaa85/LogisticRegression/"
)
# For each file: the folder of a pinned public copy, and the file's SHA-256.
COURSE_FILES = {
    "ex2data1.txt": (
        _EXERCISE_2,
        "ed7298995232c17a7f1bc50c9807cb7216337563e4a7c00bfcaa8f5d6bd32f02",
    ),
    "ex2data2.txt": (
        _EXERCISE_2,
        "5d1fb3eca1b6328375375f5da8980f3458f1c727da4c1ca6e9163fc23b6ddcbc",
    ),
    "binary.csv": (_TUTORIAL, "2f5dcda0e455631215709575cc2eede4e5fb4e94cda9c37dab54e26d79dcf8c2"),
}


def load_exams(folder: Folder = None) -> tuple[pd.DataFrame, pd.Series]:
    """Two exam scores and who was admitted: practice data, or `folder`'s ex2data1.txt.

    >>> X, y = tl.load_exams()
    >>> list(X), y.name
    (['exam_1', 'exam_2'], 'admitted')
    """
    return _load("exams", folder, "ex2data1.txt", ["exam_1", "exam_2", "admitted"], "admitted")


def load_microchips(folder: Folder = None) -> tuple[pd.DataFrame, pd.Series]:
    """Two test results and which chips passed: practice data, or `folder`'s ex2data2.txt.

    >>> tl.load_microchips()[0].shape
    (118, 2)
    """
    return _load("microchips", folder, "ex2data2.txt", ["test_1", "test_2", "accepted"], "accepted")


def load_admissions(folder: Folder = None) -> tuple[pd.DataFrame, pd.Series]:
    """GRE, GPA, college rank and who was admitted: practice data, or `folder`'s binary.csv.

    >>> list(tl.load_admissions()[0])
    ['gre', 'gpa', 'rank']
    """
    return _load("admissions", folder, "binary.csv", ["admit", "gre", "gpa", "rank"], "admit")


def _load(
    name: str, folder: Folder, original: str, columns: list[str], target: str
) -> tuple[pd.DataFrame, pd.Series]:
    if folder is None:
        package = Path(__file__).parent  # a wheel has data/ inside it; a checkout, beside it
        home = package if (package / "data").is_dir() else package.parent
        path = home / "data" / f"practice_{name}.csv"
    elif not (path := Path(folder).expanduser() / original).is_file():
        raise FileNotFoundError(
            f"There is no {original} in the folder {str(folder)!r}. Pass the folder that "
            "download_course_data() returns, or no folder for the practice data."
        )
    table = read_table(path)
    if table.shape[1] != len(columns):
        raise ValueError(f"{path} should have {len(columns)} columns; it has {table.shape[1]}.")
    if set(table.columns) != set(columns):
        table.columns = columns
    return table.drop(columns=target), table[target]


def download_course_data(folder: Folder = None) -> Path:
    """Fetch the three original files, check their hashes, and return the folder that holds them.

    The default `folder` is in the user's cache. Files that are there already are not fetched again.

    >>> X, y = tl.load_exams(tl.download_course_data("course"))
    """
    import pooch

    home = Path(pooch.os_cache("theano_logreg") if folder is None else folder).expanduser()
    for name, (address, sha256) in COURSE_FILES.items():
        path = home / name
        if folder is not None and path.exists() and pooch.file_hash(str(path)) != sha256:
            raise FileExistsError(f"{path} differs from the original. Move it, and try again.")
        try:
            registry = {name: f"sha256:{sha256}"}
            pooch.create(home, base_url=address, registry=registry).fetch(name)
        except ValueError as error:
            raise ValueError(f"The download of {name} has the wrong hash: {error}") from None
        except OSError as error:
            raise ConnectionError(
                f"Could not download {address}{name} to {home}: {error}. Try again when online, "
                "or give the loaders a folder that holds the course's files."
            ) from None
    return home
