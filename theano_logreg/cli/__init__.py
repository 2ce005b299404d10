"""The `theano-logreg` command."""

import argparse
import io
import json
import math
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"theano-logreg: error: {message}. See {self.prog} --help.\n")


def _strength(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number or auto; got {text!r}") from None


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="theano-logreg", description="Logistic regression on a table of data.")
    fit = parser.add_subparsers(dest="command", required=True).add_parser("fit", help="fit a file")
    add = fit.add_argument
    add_list = partial(add, action="append", default=[])  # a second use adds to the first
    add("file", type=Path, help="a table separated by commas, semicolons, tabs or spaces")
    add_list(
        "--target", metavar="COL", help="default: the only candidate; with no header, the last"
    )
    add_list("--positive", metavar="A,B", help="the target's values that are the event")
    add_list("--weights", metavar="COL", help="a column that says how many times each row occurs")
    add_list(
        "--trials", metavar="COL", help="the column of trials, where the target counts successes"
    )
    add_list("--features", metavar="A,B", help="the columns to use; default: all the others")
    add_list("--drop", metavar="A,B", help="columns to leave out")
    add_list("--categorical", metavar="A,B", help="columns whose numbers are categories")
    add_list("--reference", metavar="COL=LEVEL", help="the level to measure from")
    add_list("--na", metavar="TEXT", help="text for a missing value; may be repeated")
    add(
        "--lambda",
        dest="lambda_",
        metavar="L",
        type=_strength,
        default=0.0,
        help="a number, or auto",
    )
    add("--standardise", action="store_true", help="penalise standardised terms")
    add("--degree", metavar="D", type=int, default=1, help="add powers and products up to this")
    add("--plot", metavar="OUT.png", type=Path, help="draw the boundary, or each term's effect")
    add("--predict", metavar="NEW.csv", type=Path, help="rows to give a probability each")
    add("--output", metavar="OUT.csv", type=Path, help="where --predict writes them")
    add("--encoding", default="utf-8", help="of the input files; default: utf-8")
    add("--json", action="store_true", help="print one JSON object")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # Windows would redirect in cp1252, which has no λ
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        print(_run(options), flush=True)
    except BrokenPipeError:
        os._exit(0)  # the reader, such as `head`, has all that it wants
    except KeyboardInterrupt:
        return 130
    except (ValueError, RuntimeError, OSError, MemoryError) as error:
        text = error.message(for_command=True) if hasattr(error, "parts") else str(error)  # type: ignore[union-attr]
        message = " ".join(text.split()) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        print(f"theano-logreg: error: {message}", file=sys.stderr)
        return 1
    return 0


def _run(options: argparse.Namespace) -> str:
    _check_options(options)
    from .fit import fit_file  # slow to import, so after the checks and --help

    report, text, outputs = fit_file(options)
    _write(outputs)
    if not options.json:
        return text
    # JSON has no NaN or infinity: they become null.
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None))


def _check_options(options: argparse.Namespace) -> None:
    if options.lambda_ != "auto" and not 0 <= options.lambda_ < math.inf:
        raise ValueError(f"--lambda must be a finite number, not negative; got {options.lambda_}.")
    if options.degree < 1:
        raise ValueError(f"--degree must be 1 or more; got {options.degree}.")
    if options.trials and options.positive:
        raise ValueError("--positive does not go with --trials, where the event is a success.")
    if (options.predict is None) != (options.output is None):
        raise ValueError("--predict and --output go together.")
    used = [path for path in (options.file, options.predict) if path]
    for option, path in (("--plot", options.plot), ("--output", options.output)):
        if path is None:
            continue
        if any(_same(path, other) for other in used):
            raise ValueError(f"{option} {path} would overwrite another of this command's files.")
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise ValueError(f"{option} {path} must be a file in a folder that exists.")
        used.append(path)


def _same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _write(outputs: dict[Path, bytes]) -> None:
    """Write each file beside its place and then move it in, so that none is left half made."""
    for path, content in outputs.items():
        path = path.resolve()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
