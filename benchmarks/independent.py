"""A check of qpsvm's claims that shares no code with its solvers or its certificate.

It works in extended precision, from each variant's textbook definition.
"""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
from scipy.optimize import linprog, nnls
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import qpsvm

VARIANTS = ("soft", "squared", "hard", "nu", "epsilon-svr", "nu-svr", "one-class")
EPS = np.finfo(float).eps


@dataclass
class Case:
    """A problem in plain terms. Class labels are -1 and +1, and u holds the row weights."""

    variant: str
    X: np.ndarray
    y: np.ndarray
    kernel: qpsvm.Kernel
    u: np.ndarray | None = None
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    sparse: bool = False
    traits: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.u = np.ones(len(self.X)) if self.u is None else self.u

    def problem(self):
        X, y = csr_array(self.X) if self.sparse else self.X, self.y
        shared = {"kernel": self.kernel, "sample_weight": self.u}
        return {
            "soft": lambda: qpsvm.SoftMargin(X, y, self.C, **shared),
            "squared": lambda: qpsvm.SoftMargin(X, y, self.C, loss="squared_hinge", **shared),
            "hard": lambda: qpsvm.HardMargin(X, y, **shared),
            "nu": lambda: qpsvm.NuMargin(X, y, self.nu, **shared),
            "epsilon-svr": lambda: qpsvm.EpsilonRegression(X, y, self.C, self.epsilon, **shared),
            "nu-svr": lambda: qpsvm.NuRegression(X, y, self.C, self.nu, **shared),
            "one-class": lambda: qpsvm.OneClass(X, self.nu, **shared),
        }[self.variant]()

    def __str__(self):
        return (
            f"{self.variant} {self.X.shape} {self.kernel} C={self.C:.2g} nu={self.nu:.2g} "
            f"{', '.join(self.traits)}"
        )


def kernel_values(kernel, X):
    """K from its formula, in the precision of X."""
    if isinstance(kernel, qpsvm.Linear):
        return X @ X.T
    if isinstance(kernel, qpsvm.RBF):
        if X.dtype == float:
            return np.exp(-kernel.gamma * cdist(X, X, "sqeuclidean"))
        return np.exp(-kernel.gamma * np.array([((X - x) ** 2).sum(axis=1) for x in X]))
    if isinstance(kernel, qpsvm.Polynomial):
        return (kernel.gamma * (X @ X.T) + kernel.coef0) ** kernel.degree
    if isinstance(kernel, qpsvm.Sigmoid):
        return np.tanh(kernel.gamma * (X @ X.T) + kernel.coef0)
    return kernel_values(kernel.first, X) + kernel_values(kernel.second, X)


@dataclass
class Audit:
    """What a solution's public numbers prove."""

    infeasibility: float
    """How far bounds and equalities are missed, relative to the multipliers."""
    violation: float
    """LIBSVM's measure, extended to the intercept, over the size of f if that is below 1."""
    gap: float
    """(primal - dual) / max(|primal|, |dual|)"""
    dual: float
    primal: float
    rounding: float
    """How far rounding the multipliers to float64 can move the violation, in the same units."""
    size: float
    """The unit of the violation."""
    pinned: bool
    """Whether the gap puts w within 2% of the best, whatever constant the objective holds."""

    def confirms(self, tol):
        """Whether the answer is optimal. The factor 2 allows for float64's rounding."""
        closed = self.gap <= 2e-8 and self.pinned
        return self.infeasibility <= 2e-9 and (self.violation <= 2 * tol or closed)

    def brackets(self, certificate):
        """Whether the certificate's bounds contain these, and so the optimum."""
        blur = 1e-13 * abs(self.dual)
        return certificate.dual <= self.dual + blur and self.primal - blur <= certificate.primal

    def allows(self, certificate):
        """Whether the optimum, which is between these bounds, can be between the certificate's."""
        blur = 1e-13 * abs(self.dual)
        return certificate.dual <= self.primal + blur and self.dual - blur <= certificate.primal


def answer_of(model, machine=0, rows=slice(None)):
    """The public numbers of one of an estimator's machines, under the names of a solution."""
    w = None
    if isinstance(model.model_.kernel, qpsvm.Linear):
        w = csr_array(model.coef_).toarray()[machine]
    alpha = model.alpha_[machine, rows] if len(model.intercept_) > 1 else model.alpha_
    return SimpleNamespace(alpha=alpha, intercept=model.intercept_[machine], w=w)


def audit(case, solution, precision=np.longdouble):
    """Recompute the evidence from `alpha`, `intercept` and, for a linear kernel, `w`."""
    budget = case.C * case.nu * case.u.sum() * (case.variant == "nu-svr")
    if solution.alpha.sum() < budget * (1 - 1e-9):
        case = replace(case, variant="epsilon-svr", epsilon=0.0)  # Its budget is not spent.
    variant, linear = case.variant, isinstance(case.kernel, qpsvm.Linear)
    X, y, u = (np.asarray(a, precision) for a in (case.X, case.y, case.u))
    alpha, b = solution.alpha.astype(precision), precision(solution.intercept)
    w = solution.w.astype(precision) if linear else None
    C, mass, rho = case.C, case.nu * u.sum(), 1.0
    if variant == "nu":  # The solution was divided by its margin.
        rho = mass / alpha.sum()
        alpha, b, w = alpha * rho, b * rho, w * rho if linear else None
    blur = 4 * EPS * abs(b)  # How much of b was lost in storing it.
    mean = 0
    if linear and variant != "one-class":
        mean = X.mean(axis=0)
        X, b, blur = X - mean, b + w @ mean, blur + 4 * EPS * np.abs(w) @ np.abs(mean)

    # Constraint i reads sign_i (f_i - target_i) >= -xi_i, give or take the tube or the margin.
    regression, free_width = variant.endswith("svr"), variant in ("nu", "nu-svr")
    sign = np.array([[1.0], [-1.0]]) if regression else 1.0 if variant == "one-class" else y
    sign, kept = np.broadcast_to(sign, alpha.shape), np.broadcast_to(u > 0, alpha.shape)
    target = {"nu": 0 * y, "one-class": 0 * y, "epsilon-svr": y - sign * case.epsilon}
    target = np.broadcast_to(target.get(variant, y), alpha.shape)
    cap = {"nu": u, "one-class": u, "hard": np.inf, "squared": np.inf}.get(variant, C * u)
    cap = np.where(kept, cap, 0)
    beta = (sign * alpha).reshape(-1, len(X)).sum(axis=0)
    K = kernel_values(case.kernel, X.astype(float) if linear else X)  # If linear, only for sizes.
    if linear:
        # Where sum(beta) is rounding, not 0, the origin matters: take the one that w was made at.
        options = X.T @ beta, X.T @ beta + mean * beta.sum()
        dual_w = min(options, key=lambda option: np.abs(option - w).sum())
        values, dual_norm, model, norm = X @ dual_w, dual_w @ dual_w, X @ w, w @ w
    else:
        values = model = K @ beta
        dual_norm = norm = beta @ values

    misses = [-alpha.min(), (alpha - cap).max(), abs(beta.sum() - mass * (variant == "one-class"))]
    misses += [abs(alpha.sum() - C * mass)] * (variant == "nu-svr")
    infeasibility = max(misses) / (max(alpha.sum(), budget) or 1)

    ridge = 1 / (2 * C * np.where(u > 0, u, 1)) if variant == "squared" else 0
    gradient = target - values - ridge * sign * alpha
    # Undoing nu's division moves every alpha by the rounding error of their sum.
    at_cap = alpha >= cap * (1 - (4 + len(X) * (variant == "nu")) * EPS)
    rises = kept & np.where(sign > 0, ~at_cap, alpha > 0)
    falls = kept & np.where(sign > 0, alpha > 0, ~at_cap)
    groups = [sign > 0, sign < 0] if free_width else [kept]
    lows = np.array([gradient[rises & g].max(initial=-np.inf) for g in groups])
    highs = np.array([gradient[falls & g].min(initial=np.inf) for g in groups])
    violation = max(0, *(lows - highs), lows.mean() - b - blur, b - blur - highs.mean())
    size = {"nu": rho, "one-class": abs(b)}.get(variant, 1.0)
    if regression:  # Half the range of the tube, which for nu-regression is of unknown width.
        size = np.ptp(y[u > 0]) / 2 * (2 if free_width else 1) + case.epsilon * (not free_width)
    if variant == "nu-svr" and isinstance(case.kernel, qpsvm.Sigmoid):
        # Where K is indefinite, f and its tube can be far wider than the targets.
        size = max(size, np.ptp(y[u > 0]) / 2 + abs(highs[0] - lows[1]) / 2)
    zero = 100 * EPS * np.abs(K).max() * alpha.sum()
    if variant == "one-class" and max(size, violation) <= zero:
        violation = 0  # The optimum is f = 0, which has no size for a tolerance to follow.
    size = min(1.0, size) or 1.0

    def primal(b):
        short = (sign * (target - model - b))[kept]
        price = cap[kept]
        if variant == "hard":
            return norm / 2 / (1 - short.max()) ** 2 if short.max() < 1 else np.inf
        if variant == "squared":
            return norm / 2 + C * u[kept] @ np.maximum(short, 0) ** 2
        if free_width:  # The best width is a weighted quantile of the shortfalls.
            budget = mass * (C if regression else 1)
            order = np.argsort(-short)
            width = short[
                order[min(np.searchsorted(price[order].cumsum(), budget), len(order) - 1)]
            ]
            return norm / 2 + budget * width + price @ np.maximum(short - width, 0)
        return norm / 2 + mass * b * (variant == "one-class") + price @ np.maximum(short, 0)

    kinks = np.unique(np.clip(target - model, b - blur, b + blur))
    upper = min(map(primal, [b, *kinks[:: 1 + len(kinks) // 20]]))
    dual = (target * sign * alpha - ridge * alpha**2 / 2).sum() - dual_norm / 2
    gap = np.inf if upper == np.inf else abs(upper - dual) / (max(abs(upper), abs(dual)) or 1)
    grain = EPS * (np.abs(K) @ alpha.reshape(-1, len(X)).sum(axis=0)).max()
    quadratic = max(norm + (ridge * alpha**2).sum(), size**2 / (K.diagonal().max() or 1))
    pinned = bool(2 * abs(upper - dual) <= 4e-4 * quadratic)
    numbers = infeasibility, violation / size, gap, dual, upper, grain / size, size
    return Audit(*map(float, numbers), pinned)


def has_zero_w(case, beta):
    """Whether beta is feasible for a nu or one-class problem, and its w is zero to a millionth."""
    sign = case.y if case.variant == "nu" else 1
    X = case.X - case.X.mean(axis=0) * (case.variant == "nu" and case.kernel == qpsvm.Linear())
    alpha, mass, K = sign * beta, case.nu * case.u.sum(), kernel_values(case.kernel, X)
    feasible = alpha.min() >= 0 and (alpha <= case.u).all() and np.isclose(alpha.sum(), mass)
    feasible &= case.variant != "nu" or abs(beta.sum()) <= 1e-9 * mass
    return bool(feasible and beta @ K @ beta <= 1e-12 * mass**2 * K.diagonal().max())


def proves_overlap(case, weights):
    """Whether the weighted means of the two classes coincide in feature space, to rounding."""
    X = case.X.astype(np.longdouble)
    K = kernel_values(case.kernel, X - X[0] if isinstance(case.kernel, qpsvm.Linear) else X)
    signed = weights * case.y
    return bool(
        weights.min() >= 0
        and not weights[case.u == 0].any()
        and np.allclose([weights[case.y == label].sum() for label in (-1, 1)], 1)
        and signed @ K @ signed <= 1e-13 * np.abs(K).max()
    )


def has_no_margin(case):
    """Whether some feasible multipliers of a nu-classifier give w = 0, by a linear programme."""
    X = case.X - case.X.mean(axis=0) if isinstance(case.kernel, qpsvm.Linear) else case.X
    K = kernel_values(case.kernel, X)
    eigenvalues, vectors = np.linalg.eigh(K / (np.abs(K).max() or 1))
    # Each class's weights sum to 1. Ask that no coordinate of w exceed a millionth of a row's.
    kept = eigenvalues > 5e-13
    directions, room = vectors[:, kept].T * case.y, 1e-6 / np.sqrt(eigenvalues[kept])
    found = linprog(
        np.zeros(len(K)),
        np.vstack((directions, -directions)),
        np.r_[room, room],
        [case.y == label for label in (-1, 1)],
        [1, 1],
        np.c_[0 * case.u, 2 * case.u / (case.nu * case.u.sum())],
        method="highs-ipm",
        options={"time_limit": 30, "presolve": False},
    )
    return found.success


def is_beyond_float64(case, tol):
    """Whether a hard margin's multipliers are so large that rounding them can move f by tol / 10.

    If the classes' hulls are d apart, the multipliers add up to 4 / d^2.
    """
    X, y = case.X[case.u > 0].astype(np.longdouble), case.y[case.u > 0]
    K = kernel_values(case.kernel, X)
    eigenvalues, vectors = np.linalg.eigh(K.astype(float))
    features = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    system = np.vstack((features.T * y, y < 0, y > 0))
    weights = nnls(system, np.r_[0 * y, 1, 1], maxiter=100 * len(system))[0]
    signed = y * weights / np.where(y > 0, weights[y > 0].sum(), weights[y < 0].sum())
    return signed @ K @ signed <= 40 * EPS * np.abs(K).max() / tol
