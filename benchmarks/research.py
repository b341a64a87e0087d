"""Measure the research tools: python benchmarks/research.py DATA_FOLDER [PART ...]

decomposition   chunking and Osuna's method beside the plain quad_form dual, at n = 2,000
memory          the same methods at n = 20,000, each in a process of its own
leave-one-out   qpsvm.leave_one_out beside scikit-learn's LeaveOneOut loop, at n = 1,000
overhead        what building, certifying and polishing add to CVXPY's own time, at n = 1,000
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import cvxpy as cp
import numpy as np
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC
from suite import BINARY_RBF

import qpsvm

MAGIC, _, IJCNN, COD_RNA, A9A, _ = BINARY_RBF
METHODS = ("chunking", "osuna")


def declare(case, folder, rows, linear=False):
    X, y = replace(case, rows=rows).load(folder)
    if linear:
        return qpsvm.SoftMargin(X, y)
    return qpsvm.SoftMargin(X, y, case.settings["C"], qpsvm.RBF(case.settings["gamma"]))


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def plain_dual(problem):
    """The dual as a tutorial writes it, with CVXPY's default solver and settings."""
    y, alpha = problem.signs, cp.Variable(len(problem.signs))
    Q = cp.psd_wrap(np.outer(y, y) * problem.kernel(problem.X))
    objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q) / 2)
    cp.Problem(objective, [alpha >= 0, alpha <= problem.C, y @ alpha == 0]).solve()
    return problem.solution_at(y * alpha.value)


def decomposition(folder):
    print("Target: one method at least 10 times as fast as the plain dual. No polishing.")
    for case in (MAGIC, IJCNN, COD_RNA, A9A):
        problem = declare(case, folder, 2000)
        plain, plain_seconds = timed(plain_dual, problem)
        print(f"{case.name}\n  plain     {plain_seconds:6.2f} s         {evidence(plain)}")
        for method in METHODS:
            problem.solve(method, max_iter=2)  # Loads the compiled code.
            solution, seconds = timed(problem.solve, method, polish=False)
            ratio = plain_seconds / seconds
            print(f"  {method:9} {seconds:6.2f} s {ratio:6.1f}x {evidence(solution)}")


def evidence(solution):
    certificate = solution.certificate
    return (
        f"{solution.status}, gap {certificate.relative_gap:.0e}, "
        f"violation {certificate.kkt_violation:.0e}"
    )


def solve_large(case, folder, method):
    solution, seconds = timed(declare(case, folder, 20_000).solve, method, polish=False)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return f"{seconds:6.1f} s, peak {peak / 1e9:.2f} GB, {evidence(solution)}"


def memory(folder):
    print("Target: certified in under 2 GB. No polishing.")
    for case in (COD_RNA, IJCNN):
        print(case.name)
        for method in METHODS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(f"  {method:9}", process.submit(solve_large, case, folder, method).result())


def leave_one_out(folder):
    print("Target: at least 20 times as fast as scikit-learn's loop.")
    for case in (MAGIC, IJCNN, COD_RNA, A9A):
        problem = declare(case, folder, 1000)
        qpsvm.leave_one_out(problem)  # Loads the compiled code.
        ours, seconds = timed(qpsvm.leave_one_out, problem)
        model = SVC(**case.settings)
        theirs, loop = timed(cross_val_predict, model, problem.X, problem.y, cv=LeaveOneOut())
        print(
            f"{case.name}\n  {seconds:.2f} s against {loop:.1f} s: {loop / seconds:.0f}x; error "
            f"{ours.error:.3f}, certified {ours.certified}, "
            f"{np.count_nonzero(ours.predictions != theirs)} predictions differ"
        )


def share_added(problem, solver, form):
    """CVXPY's seconds to compile, solve and unpack, and all the rest as a share of those."""
    inside, run = [], qpsvm.Cvxpy._run

    def watched(*arguments):
        started = time.perf_counter()
        try:
            return run(*arguments)
        finally:
            inside.append(time.perf_counter() - started)

    with patch.object(qpsvm.Cvxpy, "_run", watched):
        solution, seconds = timed(problem.solve, solver, form=form)
    return sum(inside), seconds / sum(inside) - 1, solution.status


def overhead(folder):
    print("Target: at most 30% added to CVXPY's own time to compile, solve and unpack.")
    for linear in (True, False):
        problem, small = (declare(MAGIC, folder, rows, linear) for rows in (1000, 300))
        for solver in ("osqp", "ecos", "clarabel"):
            for form in ("primal", "dual"):
                small.solve(solver, form=form)  # Loads the solver and the compiled code.
                runs = [share_added(problem, solver, form) for _ in range(5 if linear else 1)]
                own, added, status = sorted(runs, key=lambda run: run[1])[len(runs) // 2]
                route = f"{problem.kernel!s:15} {solver:9} {form:7}"
                print(f"  {route} {own:7.3f} s {added:+7.1%}  {status}")


PARTS = {
    "decomposition": decomposition,
    "memory": memory,
    "leave-one-out": leave_one_out,
    "overhead": overhead,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("parts", nargs="*", metavar="part", help="by default, all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)!r}")
    for part in arguments.parts or PARTS:
        print(f"\n== {part}")
        PARTS[part](arguments.folder)
