"""Solve and fit seeded random problems, many of them nasty, and check every claim independently.

    python benchmarks/stress.py                    # counts, and the seeds of any faults
    python benchmarks/stress.py fits --seed 1234   # one case of one part, in detail

The part `solves` runs every solver on declared problems, and `fits` the five estimators. A seed
always draws the same problem. The exit status is non-zero after a hang or a fault. The outcomes
other than the three statuses are:

    rounding   "inaccurate", where rounding the multipliers to float64 can alone exceed tol
    refused    an error that the check confirms: not separable, w = 0, not convex, or past float64
    gave up    an external solver gave no answer, or the solver lacks this variant
    false      a fault: "optimal", "stationary" or a refusal that the check does not confirm
    missed     a fault: the optimum is not between the certificate's bounds
    changed    a fault: a saved or exported model predicts otherwise
"""

import argparse
import faulthandler
import sys
import time
import traceback
import warnings
from collections import Counter, defaultdict

import numpy as np
import stress_fits
from independent import (
    VARIANTS,
    Case,
    audit,
    has_no_margin,
    is_beyond_float64,
    kernel_values,
    proves_overlap,
)

import qpsvm
from qpsvm.solvers import NAMES, get_solver

FAULTS = ("false", "missed", "changed", "crash")
OUTCOMES = ("optimal", "stationary", "rounding", "inaccurate", "refused", "gave up", *FAULTS)
CASES = {"solves": 3000, "fits": 2400}
_HANG = 60  # Seconds past its time limit at which a case ends the run, with a traceback.


def draw(seed, solver=None, shape=None):
    """The case, the solver's name and the arguments of `solve` for this seed.

    `shape` fixes the variant and the number of rows.
    """
    rng, traits = np.random.default_rng(seed), []

    def has(trait, chance):
        if found := rng.random() < chance:
            traits.append(trait)
        return found

    def power(low, high, size=None):
        return 10.0 ** rng.uniform(low, high, size)

    variant = str(rng.choice(VARIANTS))
    drawn = NAMES[int(rng.random() * len(NAMES))]
    solver = solver or ("auto" if seed % 3 == 0 else drawn)
    large = has("large", 0.01)
    n, d = int(rng.integers(1000, 1400) if large else power(0.4, 2.3)), int(power(0, 1.5))
    if large and solver not in ("auto", "smo", "active_set"):
        n //= 5
    variant, n = shape or (variant, n)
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
        "form": get_solver(solver).forms[-int(rng.integers(2))],
        "tol": float(rng.choice([1e-3, 1e-6])),
        "polish": bool(rng.random() < 0.6),
    }
    return Case(variant, X, y, kernel, u, C, min(nu, 1), epsilon, sparse, traits), solver, options


def judge_error(case, error, tol):
    """The outcome of a solve that raised."""
    indefinite = isinstance(case.kernel, qpsvm.Sigmoid)
    indefinite = indefinite and np.linalg.eigvalsh(kernel_values(case.kernel, case.X))[0] < 0
    if isinstance(error, qpsvm.NotSeparableError):
        confirmed = proves_overlap(case, error.weights)
    elif isinstance(error, qpsvm.NotConvexError):
        confirmed = indefinite
    elif isinstance(error, ValueError) and "Raise nu" in str(error):
        confirmed = indefinite or has_no_margin(case)
    elif isinstance(error, ValueError) and "Raise gamma" in str(error):
        confirmed = case.variant == "hard" and is_beyond_float64(case, tol)
    else:
        gave_up = isinstance(error, qpsvm.SolverError | qpsvm.UnsupportedError)
        return "gave up" if gave_up else "crash"
    return "refused" if confirmed else "false"


def judge_solution(case, solution, tol):
    """The outcome of a solve that answered, and a line of detail."""
    evidence, outcome = audit(case, solution), str(solution.status)
    if outcome != "inaccurate" and not evidence.confirms(tol):
        outcome = "false"
    elif solution.certificate.mercer != "no" and is_missed(case, solution, evidence):
        outcome = "missed"
    elif outcome == "inaccurate" and evidence.rounding > solution.certificate.tol / evidence.size:
        outcome = "rounding"
    own, report = solution.certificate, solution.report
    return outcome, (
        f"{report.solver}, {report.iterations} iterations, {report.stop}, polish {report.polish}; "
        f"violation {own.kkt_violation:.1e} of {own.tol:.1e}, gap {own.relative_gap:.1e}; checked: "
        f"violation {evidence.violation:.1e}, gap {evidence.gap:.1e}, infeasibility "
        f"{evidence.infeasibility:.0e}, rounding {evidence.rounding:.0e}"
    )


def is_missed(case, solution, evidence):
    """Whether the certificate's bounds leave out the optimum, as a checked, tight answer has it."""
    if evidence.infeasibility <= 1e-15 and evidence.brackets(solution.certificate):
        return False
    try:
        best = audit(case, case.problem().solve(tol=1e-9, time_limit=5))
    except ValueError:  # No optimum within float64 to compare with.
        return False
    return best.infeasibility <= 1e-13 and not best.allows(solution.certificate)


def run(seed, seconds, solver=None):
    """The solver's name, the outcome, and a description of both the case and its answer."""
    case, solver, options = draw(seed, solver)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            limit = seconds if get_solver(solver).takes("time_limit") else None
            solution = case.problem().solve(solver, time_limit=limit, **options)
            if not np.isfinite(solution.decision_function(case.X)).all():
                raise ArithmeticError("The decision values are not finite.")
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        outcome = judge_error(case, error, options["tol"])
        detail = f"{error!r:.200} in {frame.name}, line {frame.lineno}"
    else:
        outcome, detail = judge_solution(case, solution, options["tol"])
    return solver, outcome, f"{solver} {options} {case}\n    {detail}"


def fit(seed, seconds):
    """The estimator's name, the outcome, whether its export was refused, and a description."""
    return stress_fits.run(draw(seed, shape=stress_fits.plan(seed))[0], seed, seconds)


def run_part(part, seeds, arguments):
    """Print the counts of each outcome. Returns the number of faults."""
    counts, longest, unexported = defaultdict(Counter), (0.0, 0), 0
    for seed in seeds:
        faulthandler.dump_traceback_later(_HANG + arguments.seconds, exit=True)
        started = time.perf_counter()
        if part == "fits":
            name, outcome, refused, detail = fit(seed, arguments.seconds)
            unexported += refused
        else:
            name, outcome, detail = run(seed, arguments.seconds, arguments.solver)
        elapsed = time.perf_counter() - started
        counts[name][outcome] += 1
        longest = max(longest, (elapsed, seed))
        if arguments.seed or outcome in (*FAULTS, *arguments.show):
            print(f"seed {seed}: {outcome} in {elapsed:.2f} s: {detail}", flush=True)
    total = sum(counts.values(), Counter())
    print(f"{part:15}", *OUTCOMES, sep="  ")
    for name, row in (*sorted(counts.items()), ("all", total)):
        print(f"{name:15}", *(f"{row[o]:{len(o)}}" for o in OUTCOMES), sep="  ")
    print("The longest case, with its check, took {:.1f} s (seed {}).".format(*longest))
    if part == "fits":
        print(f"Exports refused: {unexported}.")
    return sum(total[fault] for fault in FAULTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=CASES, help="by default both")
    parser.add_argument("--cases", type=int, help=f"by default {CASES}")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, nargs="+", help="run only these cases, in detail")
    parser.add_argument("--solver", choices=NAMES, help="use this solver for every solve")
    parser.add_argument("--seconds", type=float, default=10, help="each case's time limit")
    parser.add_argument("--show", nargs="*", default=[], choices=OUTCOMES, help="list these too")
    arguments = parser.parse_args()

    for solver in NAMES:  # Compile and import before any time limit runs.
        qpsvm.SoftMargin([[0.0], [2.0]], [0, 1]).solve(solver)
    faults = 0
    for part in [arguments.part] if arguments.part else CASES:
        seeds = range(arguments.first, arguments.first + (arguments.cases or CASES[part]))
        faults += run_part(part, arguments.seed or seeds, arguments)
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
