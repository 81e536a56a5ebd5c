"""The commands and their options, which are those of the library's functions."""

import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import click

import bayeslin as bl
from bayeslin.errors import BayeslinError, BayeslinWarning
from bayeslin.render.text import encodable, printable
from bayeslin.reporting.wording import in_flags

type Command = Callable[..., None]

_UNWEIGHTED = {"mixed": {"sampling_weights"}, "gls": {"sampling_weights", "counts"}}
_BAYESIAN = (
    *("priors", "sigma", "group_sd", "engine", "noise", "noise_scale"),
    *("draws", "chains", "seed"),
)
_LEAST_SQUARES = ("se", "cluster", "lags")
_OPTIONS = {
    "both": (*_BAYESIAN, *_LEAST_SQUARES, "singular"),
    "ols": (*_LEAST_SQUARES, "singular"),
    "bayes": (*_BAYESIAN, *_LEAST_SQUARES, "singular"),
    "ridge": ("penalty",),
    "mixed": ("ml", "singular"),
    "gls": ("ml", "noise", "singular"),
}


class _Commands(click.Group):
    """A user's error is one plain message and exit status 2, and a warning is one line."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", BayeslinWarning)
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            try:
                super().invoke(ctx)
                return sys.stdout and sys.stdout.flush()
            except BayeslinError as error:
                tell(f"Error: {error}")
                ctx.exit(2)


def tell(message: str) -> None:
    with suppress(OSError):  # there is nowhere left to say so
        click.echo(encodable(printable(in_flags(message)), sys.stderr), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(bl.__version__, prog_name="bayeslin")
def main() -> None:
    """Linear regression from one formula: least squares and Bayesian, side by side.

    FILE is a text table (CSV, TSV or aligned), a Parquet, Arrow, JSON lines, Excel, Stata, SPSS or
    SAS file, a quoted glob, a folder, or - for standard input.
    """


def _all(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


_reading = _all(
    click.option("--sep", help="The character between fields, or 'tab'."),
    click.option("--decimal", help="The decimal mark: '.' or ','."),
    click.option("--na", multiple=True, help="A value that means missing. Repeatable."),
    click.option("--encoding", help="The text encoding, if it is not UTF-8."),
    click.option("--sheet", help="A workbook's sheet, by name or by number from 1."),
    click.option("--date-format", help="How dates are written, such as %d/%m/%Y."),
    click.option("--skip", multiple=True, type=int, help="A line to leave out. Repeatable."),
    click.option(
        "--no-header",
        "header",
        is_flag=True,
        flag_value=False,
        default=True,
        help="No line names the columns: they are V1, V2...",
    ),
)
_survey = click.option("--sampling-weights", metavar="COLUMN", help="A survey's weights.")
_rows = _all(
    click.option("--weights", metavar="COLUMN", help="Precision weights."),
    click.option("--counts", metavar="COLUMN", help="How often each row occurs."),
    click.option("--missing", type=click.Choice(["drop", "raise"]), help="[default: drop]"),
)
_checking = click.option("--check", is_flag=True, help="Also check the model's assumptions.")
_writing = _all(
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    click.option(
        "--report", metavar="OUT", help="Write a report: .html, .md, .tex, .docx or .txt."
    ),
    click.option("--save", metavar="MODEL", help="Save the model, for `bayeslin predict`."),
)
_in_time = _all(
    click.option("--order", metavar="COLUMN", help="Each row's time, for lags and HAC errors."),
    click.option("--panel", metavar="COLUMN", help="Each row's series, if there are several."),
)
_drawing = _all(
    click.option("--draws", type=int, help="In each chain.  [default: 1000]"),
    click.option("--chains", type=int, help="[default: 4]"),
    click.option("--seed", type=int, help="[default: 0]"),
)
_model = _all(
    click.option("--se", help="classical, HC0 to HC3, HAC, CR1 or CR2."),
    click.option("--cluster", metavar="COLUMN", multiple=True, help="Give it twice for two ways."),
    click.option("--lags", type=int, help="For Newey-West errors."),
    _in_time,
    click.option(
        "--singular", type=click.Choice(["drop", "pinv", "raise"]), help="[default: drop]"
    ),
    click.option("--engine", type=click.Choice(["auto", "exact", "pymc"]), help="[default: auto]"),
    click.option(
        "--priors",
        multiple=True,
        help="weak, reference, independent, jzs, 'R2(0.3)', 'Normal(0, 1)' for every slope, or "
        "'TERM=Normal(0, 1)', which is repeatable.",
    ),
    click.option("--sigma", help="The prior on the noise's sd, such as 'HalfNormal(10)'."),
    click.option(
        "--noise", type=click.Choice(["normal", "student", "ar1"]), help="[default: normal]"
    ),
    click.option(
        "--group-sd", multiple=True, help="The prior on the groups' spreads, as --priors."
    ),
    click.option("--ml", is_flag=True, default=None, help="For mixed and gls: ML, not REML."),
    click.option("--noise-scale", help="Terms on which the spread depends, such as '~ x'."),
    _drawing,
    click.option("--penalty", help="For ridge: a number, or loo.  [default: loo]"),
)


def _file(path: str, options: dict[str, Any]) -> Any:
    """Take the reading options out of `options`, and then those that were not given."""
    names = ("sep", "decimal", "na", "encoding", "sheet", "date_format", "skip", "header")
    file = bl.File(path, **{name: options.pop(name) for name in names})
    for name in [name for name, value in options.items() if value in (None, ())]:
        del options[name]
    return file


@main.command()
@click.argument("file")
@click.argument("formula")
@click.option("--method", type=click.Choice(list(_OPTIONS)), default="both", show_default=True)
@_checking
@_writing
@_model
@_survey
@_rows
@_reading
def fit(
    file: str,
    formula: str,
    method: str,
    check: bool,
    as_json: bool,
    report: str,
    save: str,
    **options: Any,
) -> None:
    """Fit FORMULA, such as "mpg ~ horsepower", to FILE."""
    from bayeslin.cli import output

    data = _file(file, options)
    estimator = _estimator(method, options)
    output.require_writable(data, report, save)
    result = estimator(formula, data)
    output.deliver(result, result, result.check() if check else None, as_json, report, save)


def _estimator(method: str, options: dict[str, Any]) -> Callable[[str, Any], Any]:
    """The library's function for a method, with the options as that takes them."""
    from bayeslin.cli import priors

    if method not in ("both", "bayes"):  # they draw nothing, so any seed is satisfied
        options.pop("seed", None)
    for name in options.keys() - {
        *_OPTIONS[method],
        "weights",
        "sampling_weights",
        "counts",
        "missing",
        "order",
        "panel",
    }:
        takers = " or ".join(each for each, own in _OPTIONS.items() if name in own)
        raise BayeslinError(
            f"--{name.replace('_', '-')} does not apply to --method {method}. Use --method "
            f"{takers}."
        )
    for name in options.keys() & {"priors", "group_sd"}:
        options[name] = priors.read_priors(options[name])
    if options.pop("ml", None):
        options["method"] = "ml"
    if refused := _UNWEIGHTED.get(method, set()) & options.keys():
        raise BayeslinError(
            f"--{min(refused).replace('_', '-')} does not apply to --method {method}."
        )
    with suppress(KeyError, ValueError):
        options["penalty"] = float(options["penalty"])
    if "sigma" in options:
        options["sigma"] = priors.read_prior(options["sigma"])
    return partial(getattr(bl, "compare" if method == "both" else method), **options)


@main.command()
@click.argument("file")
@click.argument("formula")
@click.argument("column")
@click.option("--max-degree", type=int, help="[default: 10]")
@click.option("--folds", help="A number, or loo.  [default: 10]")
@click.option("--test", type=float, help="The share of rows kept as a test set.  [default: 0.2]")
@click.option("--rule", type=click.Choice(["1se", "min"]), help="[default: 1se]")
@click.option("--groups", metavar="COLUMN", help="Keep each group whole within a fold.")
@click.option("--order", metavar="COLUMN", help="Predict each fold from earlier times alone.")
@click.option("--panel", metavar="COLUMN", help="Each row's series, for lags.")
@click.option("--seed", type=int, help="[default: 0]")
@_checking
@_writing
@_survey
@_rows
@_reading
def degree(
    file: str,
    formula: str,
    column: str,
    check: bool,
    as_json: bool,
    report: str,
    save: str,
    **options: Any,
) -> None:
    """Choose the degree of a polynomial in COLUMN by cross-validation."""
    from bayeslin.cli import output

    data = _file(file, options)
    if options.get("folds", "").isdecimal():
        options["folds"] = int(options["folds"])
    output.require_writable(data, report, save)
    result = bl.select_degree(formula, data, column, **options)
    output.deliver(result, result.fit, result.fit.check() if check else None, as_json, report, save)


@main.command()
@click.argument("file")
@click.argument("formula")
@click.option("--keep", metavar="TERM", multiple=True, help="Hold it in every model. Repeatable.")
@click.option(
    "--model-prior",
    type=click.Choice(["beta-binomial", "uniform"]),
    help="[default: beta-binomial]",
)
@click.option("--priors", help="Other scales, such as 'JZS(numeric=0.5)'.")
@_drawing
@_in_time
@_checking
@_writing
@_rows
@_reading
def average(
    file: str, formula: str, check: bool, as_json: bool, report: str, save: str, **options: Any
) -> None:
    """Average over every subset of the terms of FORMULA."""
    from bayeslin.cli import output, priors

    data = _file(file, options)
    if options.get("priors", "jzs") != "jzs":
        options["priors"] = priors.read_prior(options["priors"])
    output.require_writable(data, report, save)
    result = bl.average(formula, data, **options)
    output.deliver(result, result, result.check() if check else None, as_json, report, save)


@main.command()
@click.argument("file")
@click.argument("formulas", nargs=-1, required=True)
@click.option(
    "--output", "-o", metavar="OUT", required=True, help=".html, .md, .tex, .docx or .txt."
)
@click.option("--title")
@click.option("--focus", metavar="COLUMN", help="The column that the study is about.")
@click.option("--label", metavar="COLUMN=NAME", multiple=True, help="Repeatable.")
@click.option("--randomized", is_flag=True, help="Leave out the sentence on causes.")
@click.option("--method", type=click.Choice(list(_OPTIONS)), default="ols", show_default=True)
@_model
@_survey
@_rows
@_reading
def report(
    file: str, formulas: tuple[str, ...], output: str, label: tuple[str, ...], **options: Any
) -> None:
    """Fit one or more FORMULAS, and write one report of them."""
    from bayeslin.cli.output import require_writable

    brief = {name: options.pop(name) for name in ("title", "focus", "randomized")}
    if any("=" not in each for each in label):
        raise BayeslinError("Write a label as --label 'COLUMN=NAME'.")
    data = _file(file, options)
    estimator = _estimator(options.pop("method"), options)
    require_writable(data, output, None)
    fits = {f"Model {i + 1}": estimator(each, data) for i, each in enumerate(formulas)}
    labels = dict(each.split("=", 1) for each in label)
    bl.report(fits if len(fits) > 1 else fits["Model 1"], output, labels=labels, **brief)


@main.command()
@click.argument("model")
@click.argument("file")
@click.option("--output", "-o", metavar="OUT", help="A .csv or .parquet file to write.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column across. Repeatable.")
@click.option("--level", type=float, default=0.95, show_default=True)
@click.option("--weights", metavar="COLUMN", help="The new rows' weights.")
@click.option(
    "--scale",
    type=click.Choice(["model", "response"]),
    default="model",
    help="response undoes a log or power.",
)
@_reading
def predict(
    model: str, file: str, output: str | None, keep: tuple[str, ...], level: float, **options: Any
) -> None:
    """Predict each row of FILE from a saved MODEL, as CSV.

    A model with both fits gives least squares first, and then columns that begin with bayes_.
    """
    from bayeslin.cli.output import require_writable
    from bayeslin.cli.predictions import write_predictions

    data = _file(file, options)
    require_writable(data, None, output, model)
    for note in write_predictions(
        bl.load(model), data, output, keep, level, options.get("weights"), options["scale"]
    ):
        tell(f"Note: {note}")


def run() -> None:
    """The program. What the system refuses, such as a write to a full disk, is one message too."""
    try:
        main(prog_name="bayeslin")
    except OSError as error:
        tell(f"Error: {error.filename or 'The output'} cannot be used: {error.strerror or error}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try the write again as it ends
        sys.exit(2)
