"""Solve seeded random problems, many of them nasty, and check every claim independently.

    python benchmarks/stress.py --cases 2000     # counts by solver, and the seeds of any faults
    python benchmarks/stress.py --seed 1234      # one case, in detail

The check shares no code with qpsvm. It works in extended precision, from each variant's textbook
definition. The exit status is non-zero after a crash or a false claim.
"""

import argparse
import signal
import sys
import time
import traceback
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

import qpsvm
from qpsvm.solvers import NAMES, get_solver

VARIANTS = ("soft", "squared", "hard", "nu", "epsilon-svr", "nu-svr", "one-class")
OUTCOMES = ("optimal", "stationary", "inaccurate", "refused", "false optimal", "crash", "slow")
FAULTS = ("false optimal", "crash")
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


def draw(seed):
    """The case, the solver's name and the arguments of `solve` for this seed."""
    rng, traits = np.random.default_rng(seed), []

    def has(trait, chance):
        if found := rng.random() < chance:
            traits.append(trait)
        return found

    def power(low, high, size=None):
        return 10.0 ** rng.uniform(low, high, size)

    variant = str(rng.choice(VARIANTS))
    solver = "auto" if rng.random() < 0.4 else str(rng.choice(NAMES))
    large = solver in ("auto", "smo", "active_set") and has("large", 0.03)
    n, d = int(rng.integers(1000, 1400) if large else power(0.4, 2.3)), int(power(0, 1.5))
    X = rng.normal(size=(n, d))
    if has("whole numbers", 0.15):
        X = X.round()
    if sparse := has("sparse", 0.15):
        X *= rng.random(X.shape) < 0.3
    noise = rng.choice([0.0, 0.0, 0.3] if variant == "hard" else [0.0, 0.3, 3.0])
    y = X @ rng.normal(size=d) / d**0.5 + noise * rng.normal(size=n)
    regression = variant.endswith("svr")
    if not regression:
        y = np.where(y > np.quantile(y, 0.97 if has("imbalanced", 0.2) else 0.5), 1.0, -1.0)
    copies = n // 3
    if copies and has("duplicates", 0.25):
        X[-copies:] = X[:copies]
        if not has("conflicting", 0.4):
            y[-copies:] = y[:copies]
    if not regression and abs(y[0] + y[1:].sum()) == n:
        y[0] *= -1
    if has("constant column", 0.2):
        X[:, -1] = rng.choice([0.0, 1.0, 1e3])
    if has("column scales", 0.2):
        X *= power(-3, 4, d)
    if has("offset", 0.15):
        X += power(0, 5)
    if has("scaled", 0.25):
        X *= power(-8, 8)
    epsilon = float(rng.choice([0.0, 0.1, 1.0]))
    if regression and has("scaled targets", 0.3):
        size = power(-8, 8)
        y, epsilon = size * (y + rng.choice([0, 100])), size * epsilon

    u = np.ones(n)
    if has("weights", 0.3):
        u = power(-3, 3, n) if rng.random() < 0.5 else rng.integers(0, 4, n).astype(float)
        u[[y.argmin(), y.argmax()]] = 1
    C = power(-8, 10) if has("extreme C", 0.3) else power(-2, 3)
    nu = rng.choice([power(-8, -2), 1.0]) if has("extreme nu", 0.25) else rng.uniform(0.05, 0.95)
    if variant == "nu":
        nu *= 2 * min(u[y > 0].sum(), u[y < 0].sum()) / u.sum()

    stretch = power(-8, 3) if has("extreme gamma", 0.25) else power(-1, 0.5)
    by_spread = stretch / float(X.var(axis=0).sum() or 1)
    by_size = stretch / float((X**2).mean(axis=0).sum() or 1)
    kernels = [
        qpsvm.Linear(),
        qpsvm.RBF(by_spread),
        qpsvm.Polynomial(int(rng.integers(2, 6)), by_size, float(rng.integers(2))),
        qpsvm.Sigmoid(by_size, float(rng.integers(-1, 2))),
        qpsvm.RBF(by_spread) + qpsvm.Polynomial(2, by_size),
    ]
    kernel = kernels[rng.choice(5, p=[0.36, 0.36, 0.16, 0.05, 0.07])]
    options = {
        "form": str(rng.choice(get_solver(solver).forms)),
        "tol": float(rng.choice([1e-3, 1e-6])),
        "polish": bool(rng.random() < 0.6),
    }
    return Case(variant, X, y, kernel, u, C, min(nu, 1), epsilon, sparse, traits), solver, options


def kernel_values(kernel, X):
    """K from its formula, in the precision of X."""
    if isinstance(kernel, qpsvm.Linear):
        return X @ X.T
    if isinstance(kernel, qpsvm.RBF):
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

    def confirms(self, tol):
        """Whether the answer is optimal. The factor 2 allows for float64's rounding."""
        return self.infeasibility <= 2e-9 and (self.violation <= 2 * tol or self.gap <= 2e-8)


def audit(case, solution, precision=np.longdouble):
    """Recompute the evidence from `alpha`, `intercept` and, for a linear kernel, `w`."""
    variant, linear = case.variant, isinstance(case.kernel, qpsvm.Linear)
    X, y, u = (np.asarray(a, precision) for a in (case.X, case.y, case.u))
    alpha, b = solution.alpha.astype(precision), precision(solution.intercept)
    w = solution.w.astype(precision) if linear else None
    C, mass, rho = case.C, case.nu * u.sum(), 1.0
    if variant == "nu":  # The solution was divided by its margin.
        rho = mass / alpha.sum()
        alpha, b, w = alpha * rho, b * rho, w * rho if linear else None
    blur = 4 * EPS * abs(b)  # How much of b was lost in storing it.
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
    K = kernel_values(case.kernel, X)
    values = X @ (X.T @ beta) if linear else K @ beta
    model, norm = (X @ w, w @ w) if linear else (values, beta @ values)

    misses = [-alpha.min(), (alpha - cap).max(), abs(beta.sum() - mass * (variant == "one-class"))]
    misses += [abs(alpha.sum() - C * mass)] * (variant == "nu-svr")
    infeasibility = max(misses) / (alpha.sum() or 1)

    ridge = 1 / (2 * C * np.where(u > 0, u, 1)) if variant == "squared" else 0
    gradient = target - values - ridge * sign * alpha
    at_cap = alpha >= cap * (1 - 4 * EPS)
    rises = kept & np.where(sign > 0, ~at_cap, alpha > 0)
    falls = kept & np.where(sign > 0, alpha > 0, ~at_cap)
    groups = [sign > 0, sign < 0] if free_width else [kept]
    lows = np.array([gradient[rises & g].max(initial=-np.inf) for g in groups])
    highs = np.array([gradient[falls & g].min(initial=np.inf) for g in groups])
    violation = max(0, *(lows - highs), lows.mean() - b - blur, b - blur - highs.mean())
    size = {"nu": rho, "one-class": abs(b)}.get(variant, 1.0)
    if regression:  # Half the range of the tube, which for nu-regression is of unknown width.
        size = np.ptp(y[u > 0]) / 2 * (2 if free_width else 1) + case.epsilon * (not free_width)
    rounding = 100 * EPS * np.abs(K).max() * alpha.sum()
    size = min(1.0, max(size, rounding / 1e-6)) or 1.0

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
            width = short[order[min(np.searchsorted(price[order].cumsum(), budget), len(order) - 1)]]
            return norm / 2 + budget * width + price @ np.maximum(short - width, 0)
        return norm / 2 + mass * b * (variant == "one-class") + price @ np.maximum(short, 0)

    kinks = np.unique(np.clip(target - model, b - blur, b + blur))
    upper = min(map(primal, [b, *kinks[:: 1 + len(kinks) // 20]]))
    dual = (target * sign * alpha - ridge * alpha**2 / 2).sum() - beta @ values / 2
    gap = np.inf if upper == np.inf else abs(upper - dual) / (max(abs(upper), abs(dual)) or 1)
    return Audit(float(infeasibility), float(violation / size), float(gap), float(dual))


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


def _where(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r:.200} in {frame.name}, line {frame.lineno}"


def run(seed, seconds):
    """The solver, the outcome, the time taken, and a line of detail."""
    case, solver, options = draw(seed)
    refusals = (qpsvm.NotConvexError, qpsvm.SolverError, qpsvm.TooLargeError, qpsvm.UnsupportedError)
    started, solution = time.perf_counter(), None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            solution = case.problem().solve(solver, time_limit=seconds, **options)
            elapsed = time.perf_counter() - started
            if not np.isfinite(solution.decision_function(case.X)).all():
                raise ArithmeticError("The decision values are not finite.")
    except qpsvm.NotSeparableError as error:
        outcome, detail = ("refused" if proves_overlap(case, error.weights) else "crash"), error
    except Exception as error:
        advice = isinstance(error, ValueError) and ("Raise nu" in str(error) or "Scale" in str(error))
        expected = advice or isinstance(error, refusals)
        outcome, detail = ("refused", error) if expected else ("crash", _where(error))
    else:
        evidence, outcome = audit(case, solution), str(solution.status)
        if outcome != "inaccurate" and not evidence.confirms(options["tol"]):
            outcome = "false optimal"
        own, report = solution.certificate, solution.report
        detail = (
            f"{report.solver}, {report.iterations} iterations, {report.stop}, polish "
            f"{report.polish}; violation {own.kkt_violation:.1e} of {own.tol:.1e}, gap "
            f"{own.relative_gap:.1e}; checked: violation {evidence.violation:.1e}, gap "
            f"{evidence.gap:.1e}, infeasibility {evidence.infeasibility:.0e}"
        )
    if solution is None:
        elapsed = time.perf_counter() - started
    return solver, outcome, elapsed, f"{solver} {options} {case}\n    {detail}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, nargs="+", help="run only these cases, in detail")
    parser.add_argument("--solver", choices=NAMES, help="run only the cases drawn for this solver")
    parser.add_argument("--seconds", type=float, default=3, help="the time limit; past it is slow")
    parser.add_argument("--show", nargs="*", default=[], choices=OUTCOMES, help="list these too")
    arguments = parser.parse_args()

    def hung(*_):
        raise TimeoutError("The solver ignored its time limit.")

    for solver in NAMES:  # Compile and import before anything is timed.
        qpsvm.SoftMargin([[0.0], [2.0]], [0, 1]).solve(solver)
    counts = defaultdict(Counter)
    for seed in arguments.seed or range(arguments.first, arguments.first + arguments.cases):
        if arguments.solver and draw(seed)[1] != arguments.solver:
            continue
        if hasattr(signal, "alarm"):
            signal.signal(signal.SIGALRM, hung)
            signal.alarm(60 + int(arguments.seconds))
        solver, outcome, elapsed, detail = run(seed, arguments.seconds)
        marks = [outcome, *["slow"] * (elapsed > arguments.seconds)]
        counts[solver].update(marks)
        if arguments.seed or set(marks) & {*FAULTS, *arguments.show}:
            print(f"seed {seed}: {outcome} in {elapsed:.2f} s: {detail}", flush=True)

    counts["all"] = total = sum(counts.values(), Counter())
    print(f"{'solver':15}", *OUTCOMES, sep="  ")
    for solver in (name for name in (*NAMES, "all") if name in counts):
        print(f"{solver:15}", *(f"{counts[solver][o]:{len(o)}}" for o in OUTCOMES), sep="  ")
    return any(total[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
