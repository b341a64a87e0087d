"""The estimator or the problem that the options describe."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import get_tags

from qpsvm import problems
from qpsvm.cli.options import Choices, KernelName, Task, Variant
from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.one_class import OneClassSVM
from qpsvm.estimators.parameters import check_parameters, named_kernel
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.io.dataset import Dataset
from qpsvm.kernels.data import plain_if_small

_VARIANTS: dict[Variant, tuple[Any, Any]] = {
    Variant.SVC: (SVC, problems.SoftMargin),
    Variant.NU_SVC: (NuSVC, problems.NuMargin),
    Variant.SVR: (SVR, problems.EpsilonRegression),
    Variant.NU_SVR: (NuSVR, problems.NuRegression),
    Variant.ONE_CLASS: (OneClassSVM, problems.OneClass),
}


def task_of(choices: Choices) -> Any:
    """The task that --variant or --task names, or None."""
    task: str | None = choices.task and choices.task.value
    if choices.variant:
        kind = get_tags(_VARIANTS[choices.variant][0]()).estimator_type
        task = {"classifier": "classification", "regressor": "regression"}.get(kind)
    if choices.task not in (None, task):
        raise ValueError(f"--variant {choices.variant} is not for {choices.task}. Leave one out.")
    return task


def estimator_for(data: Dataset, choices: Choices, settings: dict[str, Any], seed: int) -> BaseSVM:
    """An unfitted estimator. `settings` are its other parameters, where None is the default."""
    variant, own, of_kernel = _parameters(choices, data.layout.task)
    estimator: BaseSVM = _VARIANTS[variant][0](kernel=str(choices.kernel), **of_kernel)
    accepted = estimator.get_params()
    defaults: dict[str, float] = {"random_state": seed}
    if is_regressor(estimator):
        # C and epsilon in units of y's standard deviation amount to scaling y.
        unit = (float(f"{np.std(np.asarray(data.target)):.2g}") or 1.0) if choices.scale else 1.0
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


def problem_for(X: Any, y: Any, task: Any, choices: Choices) -> problems.Problem:
    """The problem on X of shape (n, d). By default poly is the textbook's (1 + x.z)^degree."""
    variant, own, of_kernel = _parameters(choices, task)
    textbook = {"gamma": 1.0, "coef0": 1.0} if choices.kernel is KernelName.POLY else {}
    X, (estimator, problem) = plain_if_small(X), _VARIANTS[variant]
    named = estimator(kernel=str(choices.kernel), **textbook | of_kernel)
    kernel = named.kernel_for(X, np.ones(X.shape[0]))
    if variant is Variant.SVC and own.get("C") == math.inf:
        if "loss" in own:
            raise ValueError("A hard margin has no loss. Leave out --loss, or give a finite C.")
        return problems.HardMargin(X, y, kernel=kernel)
    declare: Callable[..., problems.Problem] = problem
    return declare(*([X] if variant is Variant.ONE_CLASS else [X, y]), kernel=kernel, **own)


def _parameters(choices: Choices, task: Any) -> tuple[Variant, dict[str, Any], dict[str, Any]]:
    """The variant, its parameters that were given, and the kernel's. Any other is refused."""
    implied = "nu-" * (choices.nu is not None) + ("svr" if task == Task.REGRESSION else "svc")
    variant = choices.variant or Variant(implied)
    if choices.hard_margin and choices.c is not None:
        raise ValueError("--hard-margin sets C to infinity. Leave out -C.")
    given = {name: getattr(choices, name) for name in ("nu", "epsilon", "degree", "coef0")}
    given |= {"C": math.inf if choices.hard_margin else choices.c, "gamma": _gamma(choices.gamma)}
    given |= {"loss": choices.loss and choices.loss.value}
    kernel: Any = named_kernel(choices.kernel, 1, lambda: 1.0, 0.0)
    own, of_kernel = (
        {name: value for name in names if (value := given.pop(name)) is not None}
        for names in (_VARIANTS[variant][1].parameters, kernel.settings())
    )
    if unused := [name for name, value in given.items() if value is not None]:
        raise ValueError(
            f"{variant} with the {choices.kernel} kernel has no parameter {unused[0]}. "
            "Leave it out, or choose another --variant or --kernel."
        )
    return variant, own, of_kernel


def _gamma(text: str | None) -> str | float | None:
    try:
        return text if text is None or text in ("scale", "auto") else float(text)
    except ValueError:
        raise ValueError(f"--gamma must be a number, scale or auto, not {text!r}.") from None
