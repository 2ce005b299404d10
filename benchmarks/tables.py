"""Real tables, each as a DataFrame of features and its labels."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from statsmodels import datasets as bundled

DATA = Path(os.environ.get("THEANO_LOGREG_DATA", Path(__file__).parents[2] / "shared" / "data"))
# For each file: the target, the columns to leave out, and how to read it.
FILES = {
    "Default.csv": ("default", ["rownames"], {}),
    "titanic.csv": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"], {}),
    "bank.csv": ("y", [], {"sep": ";"}),
    "spambase.data": (-1, [], {}),
    "telco.csv": ("Churn", ["customerID"], {"na_values": " "}),
    "Caravan.csv": ("Purchase", ["rownames"], {}),
    "adult-train.csv": (-1, [], {"header": None}),
}


def real_tables():
    tables = {"breast cancer": datasets.load_breast_cancer(return_X_y=True, as_frame=True)}
    pixels, digits = datasets.load_digits(return_X_y=True, as_frame=True)
    tables["digits over 4"] = pixels, digits > 4
    for name, target in {"anes96": "vote", "fair": "affairs", "randhie": "mdvis"}.items():
        table = getattr(bundled, name).load_pandas().data
        tables[name] = table.drop(columns=target), table[target] > 0
    for name, (target, unused, options) in FILES.items():
        if (path := DATA / "reference" / name).exists():
            table = pd.read_csv(path, **options).rename(columns=str)
            table = table.drop(columns=unused, errors="ignore").dropna()
            y = table.pop(table.columns[-1] if target == -1 else target)
            tables[path.stem] = table, y == y.max()
    return {name: (X.reset_index(drop=True), np.asarray(y, int)) for name, (X, y) in tables.items()}


def resampled(X, y, rows):
    picks = np.random.default_rng(0).integers(len(X), size=rows)
    return X.iloc[picks].reset_index(drop=True), y[picks]
