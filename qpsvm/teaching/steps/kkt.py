"""Step 5: complementary slackness, the intercept, and why only support vectors matter."""

from collections.abc import Iterator

import numpy as np

from qpsvm.arrays import Floats, Indices
from qpsvm.problems import HardMargin, NuMargin, NuRegression, OneClass, SoftMargin
from qpsvm.qp.certificate import Status
from qpsvm.studies.leave_one_out import leave_one_out
from qpsvm.teaching.document import Block, Check, Formula, Heading, Table
from qpsvm.teaching.experiments import with_support_only
from qpsvm.teaching.numerals import Numerals, counted
from qpsvm.teaching.rows import evenly
from qpsvm.teaching.worked import Worked

_TABLE_ROWS = 200  # A longer table shows a few rows of each role.
_ROWS_A_ROLE = 4
_LEFT_OUT_ROWS = 60  # Up to here, leave-one-out is really run.


def conditions(work: Worked) -> Iterator[Block]:
    yield (
        "At the optimum $D = L = P$, so the fines in $L$ add up to zero. None is positive, so "
        "every one of them is zero. This is *complementary slackness*:"
    )
    yield Formula(work.variant.slackness)
    yield (
        "Together with stationarity and the constraints of both problems, these are the "
        "*Karush–Kuhn–Tucker (KKT) conditions*. "
        + ("They hold at the optimum and nowhere else. " if work.convex else "")
        + "They tie each row's multiplier to where the row lies."
    )
    yield from _tables(work)
    yield Check(
        "Every row's multiplier fits its role, to the solver's tolerance:",
        f'"largest product" = {Numerals(digits=2)(_largest_product(work))}',
        work.solution.status is not Status.INACCURATE,
    )
    yield from _intercept(work)
    yield from _support(work)


def _largest_product(work: Worked) -> float:
    p, shortfall = work.programme, work.point.shortfall
    slack = np.maximum(shortfall, 0) if work.variant.loss else np.zeros(len(p))
    unpaid = (p.cap - work.alpha) * slack if p.is_capped else 0.0
    return float(np.maximum(np.abs(work.alpha * (slack - shortfall)), unpaid).max())


def _roles(work: Worked) -> tuple[Indices, Indices, list[str]]:
    """For each row, its deciding constraint and the number of its role; and the roles' names."""
    chosen = np.arange(work.n)
    if work.regresses:
        chosen = chosen + work.n * (work.score[: work.n] < 0)
    role = np.sign(work.shortfall[chosen]).astype(np.intp) + 1
    if work.regresses:
        return chosen, role, ["inside the tube", "on its edge", "outside the tube"]
    if not work.classifies:
        return chosen, role, ["inside the region", "on the boundary", "outlier"]
    role[(work.score < 0) & (role == 2)] = 3
    return (
        chosen,
        role,
        ["outside the margin", "on the margin", "inside the margin", "misclassified"],
    )


def _tables(work: Worked) -> Iterator[Block]:
    (chosen, role, names), cap, p = _roles(work), work.variant.cap, work.programme
    rules = ["α = 0", f"0 ≤ α ≤ {cap}" if cap else "α ≥ 0", *[f"α = {cap}" if cap else "α > 0"] * 2]
    if p.has_ridge:
        rules[1] = "α = 0"
    counts = np.bincount(role, minlength=len(names))
    possible = len(names) if work.variant.loss or counts[2:].any() else 2
    yield Table(
        "What the conditions allow, and how many rows play each role.",
        ["role", "multiplier", "rows"],
        [[names[r], f"${rules[r]}$", f"{counts[r]:,}"] for r in range(possible)],
    )
    shown, caption = np.arange(work.n), "Every row."
    if work.n > _TABLE_ROWS:
        groups = [evenly(np.flatnonzero(role == r), _ROWS_A_ROLE) for r in range(len(names))]
        shown, caption = np.concatenate(groups), f"A few rows of each role, out of {work.n:,}."
    columns: list[tuple[str, Floats]] = [("α_i", work.alpha[chosen])]
    if work.regresses:
        columns = [("α_i^+", work.alpha[: work.n]), ("α_i^−", work.alpha[work.n :])]
    if work.symbols.weighted:
        columns.insert(0, ("u_i", work.problem.sample_weight[work.rows]))
    columns.append((work.variant.score, work.score[chosen]))
    if work.variant.loss:
        columns.append(("ξ_i", work.slack[chosen]))
    yield Table(
        f"{caption} Support vectors, the rows with $α > 0$, are shaded.",
        ["row", *(f"${name}$" for name, _ in columns), "role"],
        [
            [str(work.rows[i] + 1), *(work.cell(v[i]) for _, v in columns), names[role[i]]]
            for i in shown
        ],
        np.flatnonzero(np.isin(work.rows[shown], work.support)).tolist(),
    )


def _intercept(work: Worked) -> Iterator[Block]:
    p, number, point = work.programme, work.number, work.point
    lost = "ρ" if isinstance(work.problem, OneClass) else "b"
    yield Heading("Recovering the intercept")
    yield f"The dual has lost ${lost}$, and complementary slackness brings it back. " + (
        "A row whose multiplier is strictly between its bounds is called *free*. It has no "
        "slack and its constraint is an equality, which can be solved for the intercept."
        if work.variant.cap
        else "Where $α > 0$ the constraint is an equality, which can be solved for the intercept."
    )
    shift = work.b - point.intercepts.mean()  # The programme works on centred rows.
    for g, name in enumerate(work.variant.intercepts):
        members = np.flatnonzero(p.group == g)
        k = int(members[np.argmax(work.freedom[members])])
        low, high = work.tidy(point.intervals[g] + shift)
        b = float(work.tidy(point.intercepts[g] + shift))
        if work.freedom[k]:
            wanted = p.target[k] - p.ridge[k] * point.beta[k]
            score = float(work.tidy(point.values[k] - shift))
            dot = f"w·{work.symbols.x(p.row[k] + 1)}"
            yield Check(
                f"Row {p.row[k] + 1} has ${work.symbol('α', k)} = {number(work.alpha[k])}$, so",
                f"{name} = {_demand(work, k)}{dot} = {number(wanted)} − {number.factor(score)}"
                f" = {number(b)}",
                bool(abs(wanted - score - b) <= work.tolerance + 1e-12 * abs(score)),
            )
        elif (work.alpha[members] == p.cap[members]).all() and not np.ptp(p.sign[members]):
            yield (
                f"Every multiplier that bears on ${name}$ is at its cap, so the rows bound it on "
                f"one side only: any ${name} {'≤' if p.sign[k] > 0 else '≥'} {number(b)}$ is "
                "optimal, and qpsvm takes the end."
            )
        elif high - low > work.tolerance:
            yield (
                f"No free row fixes ${name}$ here. Each row only bounds it from one side, and "
                "every value between the tightest bounds is optimal:"
            )
            yield Formula([f"{number(low)} ≤ {name} ≤ {number(high)}"])
            yield f"qpsvm takes the midpoint, ${number(b)}$."
        else:
            yield (
                f"No free row fixes ${name}$ here. Each row only bounds it from one side, but the "
                f"tightest bounds meet at ${name} = {number(b)}$."
            )


def _demand(work: Worked, k: int) -> str:
    """The start of "target - w.x" for constraint k, in symbols."""
    p, i = work.programme, work.programme.row[k] + 1
    if p.total.any():
        return f"y_{i} − " if work.regresses else "−"
    if work.regresses:
        return f"y_{i} {'−' if p.sign[k] > 0 else '+'} ε − "
    return f"y_{i} (1 − ξ_{i}) − " if p.has_ridge else f"y_{i} − "


def _support(work: Worked) -> Iterator[Block]:
    problem, count, number = work.problem, len(work.support), work.number
    yield Heading("Only the support vectors matter")
    yield (
        "A row with $α = 0$ adds nothing to $w$. Delete it, and the KKT conditions of the other "
        "rows hold as before, so the answer is still optimal."
        + (
            f" The product $ν {work.symbols.n}$ is held fixed."
            if "nu" in problem.parameters
            else ""
        )
    )
    if count == work.n:
        yield "Here every row has a multiplier above zero, so none can be spared."
    elif count and work.optimal:
        again = with_support_only(work.solution)
        if again.status is Status.OPTIMAL:
            yield Check(
                f"Solving afresh with only the {counted(count, 'support vector')} gives the same "
                "objective:",
                f"D = {number(again.dual)}",
                work.agree(again.dual, work.certificate.dual),
            )
    if isinstance(problem, NuMargin | NuRegression | OneClass):
        yield from _nu_property(work, problem.nu)
    elif isinstance(problem, HardMargin | SoftMargin):
        yield (
            "This bounds the *leave-one-out error*. Leave out a row that is not a support vector, "
            "and the same model, which classifies it correctly, is still optimal. Only a support "
            f"vector can be got wrong when it is left out: at most {count:,} of the {work.n:,} "
            f"rows, or {count / work.n:.0%}."
        )
        each_class = np.bincount(work.programme.sign > 0).min()
        if work.n <= _LEFT_OUT_ROWS and each_class > 1 and work.optimal and work.freedom.any():
            try:
                wrong = leave_one_out(problem).predictions != problem.y
            except ValueError:  # It needs more digits than the answer did.
                yield "Here the margin is too narrow for float64 to try that on each row."
                return
            errors = int(wrong[work.rows].sum())
            yield Check(
                "Leaving out each row in turn and training again:",
                f'"errors" = {errors} ≤ {count} = "support vectors"',
                errors <= count,
            )
    else:
        yield (
            "So a row that is not a support vector is still predicted to within $ε$ when it is "
            f"left out of training. At most {count:,} of the {work.n:,} leave-one-out errors can "
            "be larger."
        )


def _nu_property(work: Worked, nu: float) -> Iterator[Block]:
    weights = work.problem.sample_weight / work.problem.sample_weight.sum()
    errors = weights[np.unique(work.programme.row[work.slack > 0])].sum()
    support = weights[work.support].sum()
    yield (
        "The multipliers have a fixed total and each has a cap. Rows with slack sit at the cap, so "
        "there cannot be too many of them; and it takes enough support vectors to reach the "
        "total. That is the meaning of $ν$."
    )
    yield Check(
        "The share of rows with slack is at most $ν$, and that of support vectors at least $ν$:",
        " ≤ ".join(map(work.number, (errors, nu, support))),
        bool(errors - 1e-9 <= nu <= support + 1e-9),
    )
