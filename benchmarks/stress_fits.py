"""The stress benchmark's fits: the five estimators at their default `tol`, solver and limits.

Sizes lie on both sides of 200, 1,000, 2,000 and 4,000 rows, where the code changes course. Each
fit's status and bounds are checked independently, and so are its predictions after `save` and after
`export_libsvm`. LIBSVM itself reads the export, if libsvm-official is installed.
"""

import contextlib
import tempfile
import warnings
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from independent import answer_of, audit, has_zero_w, kernel_values
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

import qpsvm
from qpsvm.qp.run import Request
from qpsvm.solvers import get_solver

ESTIMATORS = {
    "soft": qpsvm.SVC,
    "nu": qpsvm.NuSVC,
    "epsilon-svr": qpsvm.SVR,
    "nu-svr": qpsvm.NuSVR,
    "one-class": qpsvm.OneClassSVM,
}
_THRESHOLDS, _SHARES = (200, 1000, 2000, 4000), (0.4, 0.3, 0.18, 0.12)
_PREDICTED = 100  # Rows.


def plan(seed):
    """The variant and the number of rows for this seed."""
    rng = np.random.default_rng([seed, 1])
    threshold = int(rng.choice(_THRESHOLDS, p=_SHARES))
    near = [threshold - 1, threshold, threshold + 1, int(threshold * rng.uniform(0.5, 1.2))]
    return list(ESTIMATORS)[seed % 5], int(rng.choice(near))


def prepare(case, seed, seconds):
    """An unfitted estimator for the case, and its X and y. The case gets the settings in use."""
    rng = np.random.default_rng([seed, 2])
    model = ESTIMATORS[case.variant](time_limit=seconds)
    kernel = rng.choice(
        ["rbf", "linear", "poly", "sigmoid", "drawn"], p=[0.5, 0.2, 0.1, 0.05, 0.15]
    )
    if rng.random() < 0.5 or (case.variant == "nu" and "imbalanced" in case.traits):
        # The others keep the default C, nu and epsilon too.
        own = {"C": min(case.C, 1e4), "nu": case.nu, "epsilon": case.epsilon}
        model.set_params(**{name: own[name] for name in own.keys() & model.get_params().keys()})
    model.set_params(kernel=case.kernel if kernel == "drawn" else str(kernel))
    case.kernel = model.kernel_for(case.X, case.u)
    case.C, case.nu, case.epsilon = (getattr(model, n, 0.0) for n in ("C", "nu", "epsilon"))
    X, y = csr_array(case.X) if case.sparse else case.X, case.y
    if case.variant in ("soft", "nu") and rng.random() < 0.25:
        y = np.where((y < 0) & (rng.random(len(y)) < 0.5), -2.0, y)
        case.traits.append("3 classes")
    if case.variant.endswith("svr") and rng.random() < 0.05:
        y[0] += 1e12 * np.ptp(y)
        case.traits.append("outlier")
    if isinstance(case.kernel, qpsvm.RBF) and rng.random() < 0.2:
        X, model.kernel = case.kernel(case.X), "precomputed"
        case.traits.append("precomputed")
    return model, X, y


def machines(case, y):
    """The case of each machine, with its rows. A pair's lower class is +1."""
    classes = np.unique(y)
    if case.variant not in ("soft", "nu") or len(classes) == 2:
        signs = np.where(y == classes[-1], 1.0, -1.0) if case.variant in ("soft", "nu") else y
        return [(replace(case, y=signs), np.arange(len(y)))]
    pairs = [(a, np.flatnonzero((y == a) | (y == b))) for a, b in combinations(classes, 2)]
    return [
        (replace(case, X=case.X[at], y=np.where(y[at] == a, 1.0, -1.0), u=case.u[at]), at)
        for a, at in pairs
    ]


def judge_refusal(case, y, error):
    """The outcome of a fit that raised."""
    parts = [part for part, _ in machines(case, y)]
    if "nu is infeasible" in str(error):
        share = min(p.u[p.y == side].sum() / p.u.sum() for p in parts for side in (-1, 1))
        return "refused" if case.nu > 2 * share else "false"
    if "best w is zero" not in str(error):
        return "crash"
    for part in parts:  # Any multipliers will do as a witness, since they are checked.
        with contextlib.suppress(ValueError):
            p = part.problem().programme
            if has_zero_w(part, p.by_row(get_solver("auto").solve(p, Request(1e-3)).beta)):
                return "refused"
    return "refused" if _is_indefinite(case) else "false"


def _is_indefinite(case):
    if not isinstance(case.kernel, qpsvm.Sigmoid):
        return False
    K = kernel_values(case.kernel, case.X)
    return np.linalg.eigvalsh(K)[0] < -2e-13 * len(K) * np.abs(K).max()


def judge_certificates(case, y, model, warned):
    """The worst machine's outcome, and a line of detail."""
    status, whole = str(model.certificate_.status), model.certificate_
    if warned != (status == "inaccurate") or (status == "optimal" and _is_indefinite(case)):
        return "false", f"{status}, mercer {whole.mercer}, warned {warned}"
    detail = ""
    for k, (part, rows) in enumerate(machines(case, y)):
        if min(part.u[part.y > 0].sum(), part.u[part.y < 0].sum()) == 0 and "3" in str(case.traits):
            continue  # A class without weight leaves nothing to solve.
        precision = np.longdouble if len(rows) <= 300 or case.kernel == qpsvm.Linear() else float
        certificate = getattr(whole, "parts", [whole])[k]
        evidence = audit(part, answer_of(model, k, rows), precision)
        detail = f"{certificate.dual!r} to {certificate.primal!r}; {certificate.failure} {evidence}"
        if certificate.status != "inaccurate" and not evidence.confirms(model.tol):
            return "false", detail
        if whole.mercer != "no" and not evidence.brackets(certificate):
            best = audit(part, part.problem().solve(tol=1e-9, time_limit=2))
            if not best.allows(certificate):
                return "missed", f"{detail}; the optimum is from {best.dual!r} to {best.primal!r}"
        if certificate.status == "inaccurate":
            rounding = evidence.rounding > certificate.tol / evidence.size
            status = "rounding" if rounding else status
    return status, detail


def changed_on_the_way_out(model, X):
    """How a saved or exported model differs, if it does. An export may be refused."""
    Z = X[:_PREDICTED]
    classifies = not isinstance(model, qpsvm.SVR | qpsvm.NuSVR)
    if hasattr(model, "classes_"):
        model.set_params(decision_function_shape="ovo")
    values = model.decision_function if classifies else model.predict
    f, expected = values(Z).reshape(Z.shape[0], -1), model.predict(Z)
    # Another program rounds otherwise. That may move f by a tenth of the fit's own tolerance.
    blur = (
        1e-4 * max(np.abs(f).max(), hasattr(model, "classes_"))
        + 1e-12 * np.abs(model.intercept_).max()
    )
    if model.kernel == "precomputed":  # Where f is zero, only the rounding of its sum is left.
        blur += 1e-16 * np.abs(model.dual_coef_).sum() * np.abs(Z).max()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        qpsvm.save(model, path)
        saved = qpsvm.load(path)
        if (getattr(saved, values.__name__)(Z) != values(Z)).any():
            return "save changed the decision values"
        try:
            qpsvm.export_libsvm(model, path)
        except qpsvm.ModelFileError:
            return "export refused"
        found = {"the export": qpsvm.load(path, n_features=X.shape[1]).predict(Z)}
        with contextlib.suppress(ImportError):
            found["LIBSVM"] = _by_libsvm(path, Z, model.kernel == "precomputed")
    for reader, predictions in found.items():
        if classifies:
            differ = (predictions != expected) & (np.abs(f) > blur).all(axis=1)
        else:
            differ = np.abs(predictions - expected) > blur
        if differ.any():
            return f"{reader} changed {differ.sum()} predictions"
    return ""


def _by_libsvm(path, Z, precomputed):
    from libsvm import svmutil

    # Its Python wrapper overruns a buffer on a multiclass nu-SVC, which predicts as a C-SVC does.
    path.write_text(path.read_text().replace("nu_svc", "c_svc", 1))
    model = svmutil.svm_load_model(str(path))
    rows = [dict(enumerate(row.tolist(), 1)) for row in csr_array(Z).toarray()]
    nodes = (
        svmutil.gen_svm_nodearray({0: 1} | r if precomputed else r, None, precomputed) for r in rows
    )
    return np.array([svmutil.libsvm.svm_predict(model, node) for node, _ in nodes])


def run(case, seed, seconds):
    """The estimator's name, the outcome, whether its export was refused, and a description."""
    model, X, y = prepare(case, seed, seconds)
    name, change = type(model).__name__, ""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(X, y, sample_weight=case.u if "weights" in case.traits else None)
    except Exception as error:
        outcome, detail = judge_refusal(case, y, error), f"{error!r:.200}"
    else:
        warned = any(warning.category is ConvergenceWarning for warning in caught)
        outcome, detail = judge_certificates(case, y, model, warned)
        if (change := changed_on_the_way_out(model, X)) not in ("", "export refused"):
            outcome, detail = "changed", change
    return name, outcome, change == "export refused", f"{name} {case}\n    {detail}"
