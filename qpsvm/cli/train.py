"""`qpsvm train`."""

import sys
import time
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qpsvm.cli import options as o
from qpsvm.cli.output import (
    check_output,
    data_facts,
    fit_facts,
    parameter_text,
    print_facts,
    print_json,
    score_text,
)  # fmt: skip


@o.with_choices("loss", "classes")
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
    multiclass: Annotated[o.Multiclass | None, Option(help="By default one-vs-one.")] = None,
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
    from qpsvm.cli import cross_validation, datasets, tuning, variants
    from qpsvm.io.models import save
    from qpsvm.io.pipelines import FilePipeline

    choices = choices.with_defaults(o.KernelName.RBF, scale=True)
    data = datasets.read(file, choices)
    settings = {
        "solver": solver,
        "tol": tol,
        "time_limit": time_limit,
        "probability": probability or None,
        "class_weight": "balanced" if balanced else None,
        "multiclass": multiclass and multiclass.value,
    }
    estimator = variants.estimator_for(data, choices, settings, seed)
    prepare, X = datasets.prepared(data, choices)
    report: dict[str, Any] = {"data": data.summary() | datasets.scaling(prepare)}
    show = (lambda facts: None) if json else print_facts
    show(data_facts(file, report["data"]))

    if tune:
        report["tuning"] = found = tuning.tune(estimator, X, data.target, choices, seed)
        how = f"{found['candidates']} settings, {found['folds']} folds of {found['rows']:,} rows"
        how += f" in {found['classes']} classes" if found["classes"] else ""
        best = parameter_text(found["parameters"])
        show([("Tuned", f"{best}: {score_text(found['score'])} ({how})")])
    if cv:
        score = cross_validation.cross_validate(prepare, estimator, data, X, cv, seed)
        report["cross_validation"] = {"folds": cv, "score": score}
        caution = "; optimistic, since tuning saw these rows" * tune
        show([("Validation", f"{score_text(score)} ({cv} folds{caution})")])

    report |= _fit(estimator, X, data.target)
    save(FilePipeline([("prepare", prepare), ("svm", estimator)]), output)
    show([*fit_facts(report["model"], report["certificate"]), ("Saved", output)])
    if json:
        print_json(report | {"saved": str(output)})


def _fit(estimator: Any, X: Any, y: Any) -> dict[str, Any]:
    """Fit, with a progress bar on a terminal, and report as plain JSON."""
    from qpsvm.qp.certificate import Certificate

    started = time.perf_counter()
    estimator.set_params(verbose=sys.stderr.isatty()).fit(X, y).set_params(verbose=False)
    certificate = estimator.certificate_
    parameters = {k: v for k, v in estimator.get_params().items() if k in ("C", "nu", "epsilon")}
    return {
        "model": {
            "estimator": type(estimator).__name__,
            "kernel": estimator.kernel,
            "parameters": parameters | estimator.model_.kernel.settings(),
            "machines": len(estimator.intercept_),
            "support_vectors": len(estimator.support_),
            "seconds": time.perf_counter() - started,
        },
        "certificate": {f.name: getattr(certificate, f.name) for f in fields(Certificate)},
    }
