"""The estimator that `train`'s options describe, and the report on its fit."""

import sys
import time
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from qpsvm.cli.options import Choices, Variant
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.one_class import OneClassSVM
from qpsvm.estimators.parameters import check_parameters
from qpsvm.estimators.regressors import SVR, BaseSVR, NuSVR
from qpsvm.io.dataset import Dataset
from qpsvm.io.preprocessing import Preprocessor
from qpsvm.qp.certificate import Certificate

_ESTIMATORS: dict[Variant, Any] = {
    Variant.SVC: SVC,
    Variant.NU_SVC: NuSVC,
    Variant.SVR: SVR,
    Variant.NU_SVR: NuSVR,
    Variant.ONE_CLASS: OneClassSVM,
}


def estimator_for(data: Dataset, choices: Choices, settings: dict[str, Any], seed: int) -> BaseSVM:
    """An unfitted estimator. `settings` are its other parameters, where None is the default."""
    variant = choices.variant_for(data.layout.task)
    own, of_kernel = choices.parameters(variant)
    estimator: BaseSVM = _ESTIMATORS[variant](kernel=choices.kernel.value, **of_kernel)
    accepted = estimator.get_params()
    defaults: dict[str, float] = {"random_state": seed}
    if isinstance(estimator, BaseSVR):
        unit = target_unit(data.target, choices)
        defaults |= {"C": unit, "epsilon": unit / 10, "tol": 1e-3 * max(1.0, unit)}
    given = {name: value for name, value in settings.items() if value is not None}
    if given.keys() - accepted.keys():
        raise ValueError(
            f"--probability, --balanced and --multiclass are for classification, not {variant}. "
            "Leave them out."
        )
    estimator.set_params(**{k: v for k, v in defaults.items() if k in accepted} | own | given)
    check_parameters(estimator)
    return estimator


def target_unit(y: Any, choices: Choices) -> float:
    """y's standard deviation, to two digits: C and epsilon in this unit amount to scaling y."""
    return (float(f"{np.std(y):.2g}") or 1.0) if choices.scale else 1.0


def preparation(prepare: Preprocessor) -> dict[str, Any]:
    """What the preprocessor does, as plain JSON."""
    scaling = (
        "each column to [-1, 1]" if prepare.centred_ else "each column into [-1, 1], keeping zeros"
    )
    if not len(prepare.scaled_):
        scaling = "none needed" if prepare.scale else "none"
    scaling += "; kept sparse" * prepare.sparse_
    return {"scaling": scaling, "sparse": prepare.sparse_, "columns": prepare.n_features_out_}


def fit(estimator: BaseSVM, X: Any, y: Any) -> dict[str, Any]:
    """Fit, with a progress bar on a terminal, and report as plain JSON."""
    started = time.perf_counter()
    estimator.set_params(verbose=sys.stderr.isatty()).fit(X, y).set_params(verbose=False)
    model, certificate = estimator.model_, estimator.certificate_
    kernel: Any = model.kernel
    parameters = {k: v for k, v in estimator.get_params().items() if k in ("C", "nu", "epsilon")}
    return {
        "model": {
            "estimator": type(estimator).__name__,
            "kernel": estimator.kernel,
            "parameters": parameters | asdict(kernel),
            "machines": len(model.intercepts),
            "support_vectors": len(model.support),
            "seconds": time.perf_counter() - started,
        },
        "certificate": {f.name: getattr(certificate, f.name) for f in fields(Certificate)},
    }


def parameter_text(parameters: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in parameters.items())


def fit_facts(report: dict[str, Any]) -> list[tuple[str, object]]:
    """The result of `fit`, for reading."""
    model, proof = report["model"], report["certificate"]
    machines = f"{model['machines']:,} machines, " * (model["machines"] > 1)
    name = f"{model['estimator']}, {model['kernel']} kernel"
    return [
        ("Model", f"{name}, {parameter_text(model['parameters'])}"),
        (
            "Fit",
            f"{machines}{model['support_vectors']:,} support vectors, {model['seconds']:.2f} s",
        ),
        (
            "Certificate",
            "{status}: KKT violation {kkt_violation:.1e} (tol {tol:.2g})".format(**proof),
        ),
        (
            "",
            "primal {primal:.8g}, dual {dual:.8g}, relative gap {relative_gap:.1e}".format(**proof),
        ),
    ]
