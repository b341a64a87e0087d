"""`qpsvm compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from qpsvm.cli import options as o
from qpsvm.cli.output import check_output, data_facts, note, print_facts, print_json, working

_BUNDLED = "scikit-learn's breast cancer data"


@o.with_choices()
def compare(
    choices: o.Choices,
    file: Annotated[Path | None, Argument(help=f"By default {_BUNDLED}.")] = None,
    solvers: Annotated[
        list[str] | None,
        Option("--solvers", "--solver", metavar="A,B", help="By default osqp,ecos,clarabel,smo."),
    ] = None,
    form: Annotated[str | None, Option(metavar="primal|dual", help="By default both.")] = None,
    tol: Annotated[float, Option(help="The KKT violation allowed.")] = 1e-6,
    time_limit: Annotated[float, Option(help="Seconds for each route.")] = 20.0,
    polish: Annotated[bool, Option(help="Refine each answer by an active set.")] = True,
    details: Annotated[bool, Option("--details", help="Add unpolished answers and costs.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write the table: .csv, .md or .tex.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Solve one problem by every form and solver, side by side.

    The exit status is 1 if the answers do not agree.

    \b
    Examples:
      qpsvm compare
      qpsvm compare heart_scale --kernel rbf --gamma 0.1 -C 10 -o table.tex
      qpsvm compare points.csv --hard-margin --solvers osqp,smo --json
    """
    if output:
        check_output(output, file)
        if output.suffix not in (".csv", ".md", ".tex"):
            raise ValueError("-o writes the table as .csv, .md or .tex. End the name in one.")
    from qpsvm.cli.datasets import bundled_problem, read_problem
    from qpsvm.studies.comparison import compare as run

    choices = choices.with_defaults(o.KernelName.LINEAR, scale=None)
    if file is None:
        problem, scaling = bundled_problem(choices)
        summary = {"name": _BUNDLED, "scaling": scaling}
    else:
        problem, _, summary = read_problem(file, choices)
    if not json:
        print_facts(
            data_facts(file, summary) if file else [("Data", _BUNDLED), ("Scaling", scaling)]
        )
    names = solvers and [name.strip() for given in solvers for name in given.split(",")]
    with working("comparing"):
        result = run(problem, names, forms=form, tol=tol, time_limit=time_limit, polish=polish)
    if json:
        print_json({"data": summary, **result.to_dict()})
    else:
        print(result.to_text(details=details), end="", flush=True)
    if output and output.suffix == ".csv":
        result.to_csv(output)
    elif output:
        (result.to_markdown if output.suffix == ".md" else result.to_latex)(output, details)
    if not result.agree:
        if file and not choices.scale:
            note("Features of very different sizes are hard for solvers: try --scale.")
        raise Exit(1)
