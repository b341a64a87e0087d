"""A tiny problem's primal and dual, written out term by term with its own numbers."""

import numpy as np

from qpsvm.problems import EpsilonRegression, NuMargin, NuRegression, OneClass, Regression
from qpsvm.teaching.document import Optimisation
from qpsvm.teaching.numerals import Numerals
from qpsvm.teaching.rows import coordinates, kernel_block
from qpsvm.teaching.worked import Worked

Terms = list[tuple[float, str]]
_number = Numerals(exact=True, digits=7)


def written_primal(work: Worked) -> Optimisation:
    p, problem = work.programme, work.problem
    slacks = [work.symbol("ξ", k) for k in range(len(p))]
    squares = " + ".join(f"w_{j + 1}^2" for j in range(work.d or 0)) if work.shows_w else "‖w‖^2"
    objective: Terms = [(0.5, f"({squares})" if "+" in squares else squares)]
    if isinstance(problem, NuMargin | OneClass):
        objective.append((-np.abs(p.total).sum(), "ρ"))
    elif isinstance(problem, NuRegression):
        objective.append((np.abs(p.total).sum(), "ε"))
    if p.has_ridge:
        objective += [(0.5 / r, f"{xi}^2") for r, xi in zip(p.ridge, slacks, strict=True)]
    elif p.is_capped:
        objective += zip(p.cap, slacks, strict=True)

    constraints = []
    for k, (row, sign) in enumerate(zip(p.row, p.sign, strict=True)):
        f: Terms = [(1, f"w·{work.symbols.x(row + 1)}")]
        if work.shows_w:
            f = [(x, f"w_{j + 1}") for j, x in enumerate(coordinates(problem, p.row[[k]])[0])]
        f.append((not isinstance(problem, OneClass), "b"))
        slack = float(p.is_capped or p.has_ridge)
        if isinstance(problem, Regression):
            error = [(sign * problem.y[row], ""), *((-sign * x, name) for x, name in f)]
            width = (problem.epsilon, "") if isinstance(problem, EpsilonRegression) else (1, "ε")
            constraints.append(f"{_number.sum(error)} ≤ {_number.sum([width, (1, slacks[k])])}")
        else:
            level = (1, "ρ" if p.total.any() else "")
            margin = _number.sum((sign * x, name) for x, name in f)
            constraints.append(f"{margin} ≥ {_number.sum([level, (-slack, slacks[k])])}")
    if p.is_capped:
        constraints += ["ξ_i^+ ≥ 0", "ξ_i^− ≥ 0"] if work.regresses else ["ξ_i ≥ 0"]
    return Optimisation("The primal, written out", "minimise", _number.sum(objective), constraints)


def written_dual(work: Worked) -> Optimisation:
    p, rows = work.programme, work.rows
    alphas = [work.symbol("α", k) for k in range(len(p))]
    Q = kernel_block(work.problem, rows)
    if work.regresses:
        names = [f"β_{row + 1}" for row in rows]
        constraints = [f"β_{row + 1} = α_{row + 1}^+ − α_{row + 1}^−" for row in rows]
    else:
        names, constraints, Q = alphas, [], Q * np.outer(p.sign, p.sign)
    quadratic: Terms = [(Q[i, i], f"{name}^2") for i, name in enumerate(names)]
    for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
        quadratic.append((2 * Q[i, j], f"{names[i]} {names[j]}"))
    objective: Terms = [*zip(p.sign * p.target, alphas, strict=True)]
    objective.append((-0.5, f"({_number.sum(quadratic)})"))
    objective += [(-r / 2, f"{alpha}^2") for r, alpha in zip(p.ridge, alphas, strict=True)]

    if not p.is_capped:
        constraints.append("α_i ≥ 0")
    elif work.symbols.weighted:
        constraints += [f"0 ≤ {a} ≤ {_number(cap)}" for a, cap in zip(alphas, p.cap, strict=True)]
    else:
        sides = ("^+", "^−") if work.regresses else ("",)
        constraints += [f"0 ≤ α_i{side} ≤ {_number(p.cap[0])}" for side in sides]
    if work.problem.balanced:
        signs = np.ones(len(names)) if work.regresses else p.sign
        constraints.append(f"{_number.sum(zip(signs, names, strict=True))} = 0")
    if p.total.any():
        constraints.append(f"{' + '.join(alphas)} = {_number(np.abs(p.total).sum())}")
    return Optimisation("The dual, written out", "maximise", _number.sum(objective), constraints)
