"""Files as people save them, through `read_table` and the command line."""

import csv
import json
import math
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import theano_logreg as tl

X, Y = tl.load_admissions()
CLEAN = X.assign(
    gre=X["gre"] * 5,
    rank=X["rank"].map({1: "top tier", 2: "Zürich, old", 3: "None", 4: "low"}),
    admit=Y.map({0: "No", 1: "Yes"}),
)
CSV = CLEAN.to_csv(index=False)
HEADER, *LINES = CSV.splitlines(keepends=True)


@pytest.fixture
def write(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


FORMS = {
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "tabs and commas": CLEAN.to_csv(index=False, sep="\t", decimal=","),
    "spaces": CLEAN.to_csv(index=False, sep=" "),
    "quoted commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": CLEAN.assign(gre=CLEAN["gre"].map("${:,}".format)).to_csv(index=False),
    "mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "padded": CLEAN.to_csv(index=False, sep="|").replace("|", "  |  "),
    "empty rows": "\n" + HEADER + ",,,\n" + "\n".join(LINES) + "\n,,,\n",
    "title": "Admissions, 2024\n\n" + CSV,
    "padded title": "Admissions,,,\n,,,\n" + CSV,
    "wide title": "one, two, three, four\n" + CSV,
    "footer": CSV + "Total,1,2,3\n\nSource: made up, 2024\n",
    "total with a count": CSV + "Total (n = 400),1,2,3\n",
    "total with a longer label": CSV + f"Total applicants,{CLEAN['gpa'].sum():.1f},,\n",
    "two files joined": "".join([HEADER, *LINES[:150], HEADER, *LINES[150:]]),
    "pandas' index": CLEAN.to_csv(),
    "R's index": CLEAN.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "last delimiter": CSV.replace("\n", ",\n"),
    "spellings": CSV.replace("Yes", "yes ", 9).replace("No\n", " NO\n", 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(form, write):
    pd.testing.assert_frame_equal(tl.read_table(write(FORMS[form])), CLEAN)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("1,5 2 0\n3 4,25 1\n", {"x1": [1.5, 3], "x2": [2, 4.25], "y": [0, 1]}),
        ("Title\n1\t0\n2\t1\n", {"x1": [1, 2], "y": [0, 1]}),
        ("red,1,yes\nblue,2,no\n", {"x1": ["red", "blue"], "x2": [1, 2], "y": ["yes", "no"]}),
        ("0,1,target\n.5,.7,0\n.2,.1,1\n", {"0": [0.5, 0.2], "1": [0.7, 0.1], "target": [0, 1]}),
        ("tags,y\na;b,0\nb;c,1\n", {"tags": ["a;b", "b;c"], "y": [0, 1]}),
        ("a;b\n1.200;0,5\n950;1\n", {"a": [1200, 950], "b": [0.5, 1]}),
        ("1,2,3\n3,5.5,0\n4,3,0\n1.5,2,1\n", {"1": [3, 4, 1.5], "2": [5.5, 3, 2], "3": [0, 0, 1]}),
        (
            "t,y\n113803,0\nA/5 21171,1\n17599,1\n",
            {"t": ["113803", "A/5 21171", "17599"], "y": [0, 1, 1]},
        ),
        ("r,y\nNorth,0\nＮｏｒｔｈ,1\nNorth,1\n", {"r": ["North"] * 3, "y": [0, 1, 1]}),
        ("'x' 'y'\n1.5 0\n2.1 1\n", {"x": [1.5, 2.1], "y": [0, 1]}),
        ("'a b','y'\n'1','p,q'\n'2','r'\n", {"a b": [1, 2], "y": ["p,q", "r"]}),
        (
            'note,y\n"one, two\nthree",0\nfour,1\n',
            {"note": ["one, two\nthree", "four"], "y": [0, 1]},
        ),
        ("gene,y\nAA,0\nAa,1\naa,1\n", {"gene": ["AA", "Aa", "aa"], "y": [0, 1, 1]}),
    ],
)
def test_small_files(text, expected, write):
    assert tl.read_table(write(text)).to_dict("list") == expected


def test_another_encoding(write, cli):
    path = write(CSV.encode("cp1252"))
    assert "--encoding" in cli(path, fails=True)
    assert "Zürich" in cli(path, "--encoding", "cp1252")


@pytest.mark.parametrize(
    "text, options, words",
    [
        ("", "", "empty"),
        ("a,y\n", "", "no rows"),
        ("a,a,y\n1,2,0\n", "", "repeats a"),
        ("a,y\n1,0\n2,1,7\n3,1\n4,0\n", "", "Line 3 has 3 cells"),
        ("age,pay,y\n25,35,000,0\n31,42,500,1\n", "", "Line 1 looks like a header of 3"),
        ("a\ty\n1,200\t0\n950\t1\n", "", "'1,200' on line 2"),
        ("a;y\n1.200;0\n950;1\n", "", "'1.200' on line 2"),
        ("a,y\n1,0\n\noops,1\n3,1\n4,0\n", "", "'a' should hold numbers, but the row on line 4"),
        ("a,b,y\n0,1,0\n1,2,1\n1,3,0\n", "", "Candidates: a, y"),
        ("a,y\n1,.5\n2,.7\n3,.9\n", "--target y", "continuous"),
        ("a,y\n1,0\n2,1\n3,?\n4,1\n", "--target y", "'?' on line 4"),
        ("dose,yes,no\n1,3,17\n2,9,11\n3,15,5\n", "", "--trials"),
        ("dose,yes,no\n1,3,17\n2,9,11\n3,15,5\n", "--target yes", "--trials"),
        ("drug,cured,count\nA,yes,90\nA,no,10\nB,yes,20\nB,no,80\n", "--target cured", "--weights"),
        ("d,y,k\nA,yes,9\nA,no,-1\nB,yes,2\n", "--target y --weights k", "-1 on line 3"),
        ("d,s,n\n1,3,9\n2,10,9\n", "--target s --trials n", "Line 3 has more successes"),
        ('a\tb\ty\n1\t"x\t0\n2\tu\t1\n3\tv"\t0\n4\tw\t1\n', "", "opens on line 2"),
        ("w,y\n" + "".join(f"{50 + i % 40} kg,{i % 2}\n" for i in range(600)), "", "units"),
        (
            "id,who,day,y\n" + "".join(f"{i},p{i},2020-01-{i + 1},{i % 2}\n" for i in range(9)),
            "",
            "'id'",
        ),
        ("a,y\n1,1\n2,1\n", "--target y", "'y' has only one class"),
        ("name,y\nAl,0\nBo,1\nCy,0\nDi,1\n", "", "--drop"),
        ("day,y\n2020-01-01,0\n2020-01-02,1\n2020-01-03,1\n", "", "--drop"),
        ("user_id,y\n7,0\n3,1\n9,1\n", "", "--drop"),
        (CSV, "--features gre,age", "no column 'age'"),
        (CSV, "--lambda -1", "--lambda"),
        (CSV, "--degree 500", "limit is 5,000"),
        (CSV, "--positive maybe", "no value maybe"),
        (CSV, "--predict x.csv", "go together"),
    ],
    ids=lambda value: value[:20],
)
def test_one_line_names_the_cause(text, options, words, write, cli):
    assert words in cli(write(text), *options.split(), fails=True)


def test_a_header_keeps_its_names_when_a_row_spills_over(write):
    table = tl.read_table(write("label,text,,\nham,hi,,\nspam,win,,\nham,hi,a,b\n"))
    assert list(table)[:2] == ["label", "text"] and len(table) == 3


def test_a_header_of_thousands_of_long_names(write):
    table = pd.DataFrame(np.eye(3, 4000)).add_prefix("a_long_and_descriptive_name_of_a_column_")
    assert list(tl.read_table(write(table.to_csv(index=False)))) == list(table)


def test_every_column_that_needs_attention_is_named_in_one_run(write, cli):
    rows = "".join(f"{i},{'p' * 300}{i},2020-01-{i + 1},{i % 2}\n" for i in range(9))
    message = cli(write("id,who,day,y\n" + rows), fails=True)
    assert all(name in message for name in ("'id'", "'who'", "'day'", "--drop"))
    assert "astype" not in message and len(message) < 600


def test_the_first_line_says_when_blanks_leave_few_rows(write, cli):
    table = CLEAN.assign(rare=np.where(Y.index < 6, Y.index % 3, np.nan))
    first = cli(write(table.to_csv(index=False)), "--target", "admit").splitlines()[0]
    assert "Only 6 of 400" in first and "rare (394)" in first


def test_redirected_output_is_utf_8_whatever_the_locale(write):
    command = [sys.executable, "-m", "theano_logreg", "fit", write(CSV), "--lambda", "1"]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "λ = 1" in out.decode()


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_table_or_a_clear_error(seed, write):
    rng = np.random.default_rng(seed)
    pieces = [
        *"\n\n\n,,,;\t|  \"'#-.%$(",
        "1",
        "0",
        "2,5",
        "3.1",
        "a",
        "NA",
        "y",
        "Total",
        "\r",
        "é",
        "１",
    ]
    for _ in range(250):
        text = "".join(rng.choice(pieces, rng.integers(40)))
        try:
            assert len(tl.read_table(write(text)))
        except ValueError as error:
            assert re.search("[Ff]ile|[Ll]ine|header|Column", str(error)), text


def test_a_missing_file(cli, tmp_path):
    assert "No such file" in cli(tmp_path / "absent.csv", fails=True)


def test_blanks_count_only_in_columns_that_are_used(write, cli):
    table = CLEAN.assign(gpa=CLEAN["gpa"].mask(Y.index > 396), note=np.nan)
    path = write(table.to_csv(index=False).replace("Yes", "?", 1))
    report = cli(path, "--drop", "note", "--na", "?", "--json")
    assert (report["rows"], report["rows_dropped"], report["positive"]) == (396, 4, "Yes")
    assert "Dropped 4 row(s)" in cli(path, "--drop", "note", "--na", "?")


def test_predictions_line_up_and_text_stays_text(write, cli, tmp_path):
    new = write(
        "rank;gpa;gre;=who\nLOW;3,5;3000;=1+1\n;;;\nnew;3;3000;-2\nlow;3;2500;007\n", "new.csv"
    )
    cli(write(CSV), "--predict", new, "--output", tmp_path / "out.csv")
    out = pd.read_csv(tmp_path / "out.csv", dtype={"'=who": str})
    rows = pd.DataFrame({"gre": [3000, 2500], "gpa": [3.5, 3], "rank": "low"})
    first, last = tl.LogisticRegression().fit(CLEAN.iloc[:, :3], Y).predict_proba(rows)[:, 1]
    assert_allclose(out["probability"], [first, np.nan, np.nan, last])
    assert out["'=who"].dropna().tolist() == ["'=1+1", "-2", "007"]


@pytest.mark.parametrize("new", ["1\n\n0\n", 'x1\n1,0\n""\n0,0\n', "1,1\n,0\n0,1\n"])
def test_predictions_for_one_column(new, write, cli, tmp_path):
    train = write("0,0\n0,0\n0,0\n0,1\n1,0\n1,1\n1,1\n1,1\n")
    cli(train, "--predict", write(new, "new.csv"), "--output", tmp_path / "out.csv")
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["probability"], [0.75, np.nan, 0.25])


def test_a_failure_writes_nothing_and_inputs_are_safe(write, cli, tmp_path):
    train, new = write(CSV), write("gre\n1\n", "new.csv")
    (tmp_path / "link.csv").symlink_to(train)
    before = sorted(tmp_path.iterdir())
    for output in train, new, tmp_path / "link.csv":
        assert "overwrite" in cli(train, "--predict", new, "--output", output, fails=True)
    outputs = "--plot", tmp_path / "p.png", "--output", tmp_path / "out.csv"
    assert "gpa" in cli(train, "--features", "gre,gpa", "--predict", new, *outputs, fails=True)
    assert sorted(tmp_path.iterdir()) == before and train.read_bytes() == CSV.encode()


def test_published_fits(shared, cli):
    cases = json.loads((shared / "expected.json").read_text())
    assert len(cases) >= 8
    for case in cases.values():
        options = ["--target", case["target"], "--features", ",".join(case["features"])]
        if numeric := [name for name, level in case["categorical_reference"].items() if level == 1]:
            options += ["--categorical", ",".join(numeric)]
        report = cli(shared / case["file"], *options, "--na", "Challenger Accident", "--json")
        assert (report["rows"], report["positive"]) == (case["rows_used"], case["positive"])
        assert report["separated"] == list(case.get("infinite_coefficients", []))
        terms, fit = {term["name"]: term for term in report["terms"]}, case["fit"]
        assert set(terms) == {*fit["coef"], *report["separated"]}
        assert all(
            terms[name]["coef"] is terms[name]["std_err"] is None for name in report["separated"]
        )
        columns = {
            "coef": "coef",
            "se": "std_err",
            "p": "p",
            "wald_ci_low": "ci_low",
            "wald_ci_high": "ci_high",
        }
        for theirs, ours in columns.items():
            for name, value in fit.get(theirs, {}).items():
                assert math.isclose(terms[name][ours], value, rel_tol=1e-5), (case["file"], name)
        for name in {"deviance", "null_deviance", "aic", "bic", "accuracy", "auc"} & set(fit):
            assert math.isclose(report[name], fit[name], rel_tol=1e-7), (case["file"], name)


def test_the_reference_files_as_they_come(shared, cli):
    folder = shared / "reference"
    message = cli(
        folder / "challenger_data.csv", "--target", "Damage Incident", "--drop", "Date", fails=True
    )
    assert "line 26" in message and "--na" in message
    assert "--drop" in cli(folder / "titanic.csv", "--target", "Survived", fails=True)
    report = cli(folder / "birthwt.csv", "--target", "low", "--drop", "rownames", "--json")
    assert "bwt" in report["separated"] and report["accuracy"] == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["Hip"] * 199 + ["Total knee"],
        ["Partial"] * 150 + ["Total"] * 50,
        ["a", "b", "Sum Ltd"],
        ["Total", "b", "Total", "total "],
        ["a", "b", "Total(knee)"],
    ],
)
def test_rows_of_data_whose_label_starts_like_a_total_are_kept(labels, write):
    table = pd.DataFrame({"kind": labels}).assign(age=lambda t: 50 + t.index % 7, y=1)
    read = tl.read_table(write(table.to_csv(index=False)))
    pd.testing.assert_frame_equal(read, table.replace("total ", "Total"))


def test_totals_that_could_pass_for_data(write):
    text = "kind,age,y\na,50,0\nb,61,1\nc,55,1\nd,65,0\n"
    for footer in "Total sample,231,2", "Total rows: 4,,":
        assert len(tl.read_table(write(text + footer))) == 4
    for footer in "Total N,4,4", "Total / mean,57.75,0.5":
        with pytest.raises(ValueError, match="may be a total, or data"):
            tl.read_table(write(text + footer))
    with pytest.raises(ValueError, match="Line 7 repeats the header, below a total"):
        tl.read_table(write(2 * f"{text}Total,231,2\n"))
    assert len(tl.read_table(write(2 * f"\ufeff{text}"))) == 8
    with pytest.raises(ValueError, match="may be a total, or data"):
        tl.read_table(write("kind,side,y\na,N,no\nb,S,yes\nc,N,yes\nTotal n,3,3\n"))
    for gap in "", "\n":
        assert tl.read_table(write(f"kind,age,y\n{gap}Total knee,64,1\n"))["age"].tolist() == [64]


def test_a_header_that_comes_again_in_a_large_file(write):
    table = tl.read_table(write((HEADER + "".join(LINES) * 400) * 2))
    pd.testing.assert_frame_equal(table, pd.concat([CLEAN] * 800, ignore_index=True))


@pytest.mark.parametrize(
    "option, values",
    [
        ("--drop", ["gre", "gpa"]),
        ("--features", ["gre", "gpa"]),
        ("--categorical", ["rank", "gre"]),
        ("--positive", ["1", "02"]),
    ],
)
def test_a_repeated_option_adds_to_its_list(option, values, write, cli):
    path = write(X.assign(gre=X["gre"] // 200, admit=Y).to_csv(index=False))
    target = "--target", "rank" if option == "--positive" else "admit", "--json"
    twice = cli(path, *target, option, values[0], option, values[1])
    assert twice == cli(path, *target, option, ",".join(values))
    assert twice != cli(path, *target, option, values[1])


def test_options_that_cannot_all_hold_are_refused(write, cli):
    assert "one column" in cli(write(CSV), "--target", "admit", "--target", "rank", fails=True)
    assert "every value" in cli(write(CSV), "--positive", "yes,no", fails=True)


@pytest.mark.parametrize("levels", [1, 2])
def test_predictions_keep_an_unnamed_index(levels, write, cli, tmp_path):
    new = CLEAN[:2].set_axis(pd.MultiIndex.from_arrays([["P017", "P203"]] * levels))
    out = tmp_path / "out.csv"
    cli(write(CSV), "--predict", write(new.to_csv(), "new.csv"), "--output", out)
    written = [line.rpartition(",")[0] for line in out.read_text("utf-8").splitlines()]
    assert written == new.to_csv().splitlines()


def test_rows_to_predict_are_not_read_against_the_fitted_files_marks(write, cli, tmp_path):
    new = write("gre;gpa\n2,500;3\n3,100;4\n", "new.csv")
    options = "--features", "gre,gpa", "--predict", new, "--output", tmp_path / "out.csv"
    assert "could mean 2500 or 2.5" in cli(write(FORMS["thousands"]), *options, fails=True)


def test_rows_that_cannot_be_scored_are_named(write, cli, tmp_path):
    new = write(CLEAN.assign(admit=Y).to_csv(index=False), "new.csv")
    report = cli(write(CSV), "--predict", new, "--output", tmp_path / "out.csv", "--json")
    assert "predicted" not in report
    assert "Did not score 400, whose admit is" in report["notes"][-1]


@pytest.mark.parametrize("successes, trials", [("successes", "trials"), ("s", "n")])
def test_successes_and_trials_beside_a_column_of_classes(successes, trials, write, cli):
    counts = CLEAN.assign(high=X["gpa"] > 3.4, y=Y).groupby(["rank", "high"])["y"]
    path = write(counts.agg(**{successes: "sum", trials: "size"}).to_csv())
    assert f"{successes} may hold counts" in cli(path, fails=True)
    assert cli(path, "--target", successes, "--trials", trials, "--json")["positive"] == "success"


def test_a_measurement_called_total_is_no_table_of_counts(write, cli):
    table = pd.DataFrame({"gpa": X["gpa"], "part": X["gre"], "total": X["gre"] + 99, "admit": Y})
    table = table.assign(gpa=np.append(np.arange(399) / 7, 0), notes=np.nan)  # all but unique
    assert cli(write(table.to_csv(index=False)), "--drop", "notes", "--json")["target"] == "admit"
