"""`qpsvm train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qpsvm.cli import options as o
from qpsvm.cli.printing import check_output, data_facts, print_facts, print_json, score_text


class Multiclass(StrEnum):
    OVO = "ovo"
    OVR = "ovr"


@o.with_choices(without=("loss", "classes"), kernel=o.KernelName.RBF, scale=True)
def train(
    choices: o.Choices,
    file: Annotated[Path, Argument(help="CSV, TSV, xlsx or LIBSVM text, plain or compressed.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file; by default NAME.model.npz.")
    ] = None,
    tune: Annotated[bool, Option("--tune", help="Choose C and gamma by cross-validation.")] = False,
    cv: Annotated[
        int | None, Option(min=2, metavar="FOLDS", help="Report a cross-validated score.")
    ] = None,
    json: o.Json = False,
    probability: Annotated[bool, Option("--probability", help="Fit probabilities too.")] = False,
    balanced: Annotated[bool, Option("--balanced", help="Weigh all classes equally.")] = False,
    multiclass: Annotated[Multiclass | None, Option(help="By default one-vs-one.")] = None,
    solver: Annotated[str, Option(metavar="NAME", help="Such as smo or osqp.")] = "auto",
    tol: Annotated[float | None, Option(help="The KKT violation allowed; by default 1e-3.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds for each fit.")] = None,
    seed: Annotated[int, Option(min=0, help="For folds and samples.")] = 0,
) -> None:
    """Fit a model to a data file, and save it.

    The scaling and the coding of text columns are saved with it.

    \b
    Examples:
      qpsvm train flowers.csv -o model.npz
      qpsvm train svmguide1 --tune
      qpsvm train wine.xlsx --target quality --task regression --cv 5
      qpsvm train reuters.gz --kernel linear -C 10 --json
    """
    output = output or Path(f"{file.name.partition('.')[0]}.model.npz")
    check_output(output, file)
    from qpsvm.cli import fitting, tuning, validating
    from qpsvm.cli.declaring import matrix_of, preprocessor_for
    from qpsvm.io.models import save
    from qpsvm.io.pipelines import FilePipeline

    data = choices.read(file)
    settings = {
        "solver": solver,
        "tol": tol,
        "time_limit": time_limit,
        "probability": probability or None,
        "class_weight": "balanced" if balanced else None,
        "multiclass": multiclass and multiclass.value,
    }
    estimator = fitting.estimator_for(data, choices, settings, seed)
    prepare = preprocessor_for(data, choices)
    X = matrix_of(data, prepare)
    report: dict[str, Any] = {"data": data.summary() | fitting.preparation(prepare)}
    show = (lambda facts: None) if json else print_facts
    show([*data_facts(file, report["data"]), ("Scaling", report["data"]["scaling"])])

    if tune:
        report["tuning"] = found = tuning.tune(estimator, X, data.target, choices, seed)
        how = f"{found['candidates']} settings, {found['folds']} folds of {found['rows']:,} rows"
        how += f" in {found['classes']} classes" if found["classes"] else ""
        best = fitting.parameter_text(found["parameters"])
        show([("Tuned", f"{best}: {score_text(found['score'])} ({how})")])
    if cv:
        score = validating.cross_validate(prepare, estimator, data, X, cv, seed)
        report["cross_validation"] = {"folds": cv, "score": score}
        caution = "; optimistic, since tuning saw these rows" * tune
        show([("Validation", f"{score_text(score)} ({cv} folds{caution})")])

    report |= fitting.fit(estimator, X, data.target)
    save(FilePipeline([("prepare", prepare), ("svm", estimator)]), output)
    show([*fitting.fit_facts(report), ("Saved", output)])
    if json:
        print_json(report | {"saved": str(output)})
