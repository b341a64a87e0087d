"""Each variant's derivation in textbook symbols: primal, Lagrangian, stationarity and dual."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qpsvm.errors import UnsupportedError
from qpsvm.problems import (
    EpsilonRegression,
    HardMargin,
    NuMargin,
    NuRegression,
    OneClass,
    Problem,
    SoftMargin,
)

_NORM = "1/2 ‖w‖^2"


@dataclass(frozen=True)
class Symbols:
    """The symbols that depend on the kernel, and on whether rows have weights."""

    linear: bool
    weighted: bool

    def x(self, i: object = "i") -> str:
        """A row in feature space."""
        return f"x_{i}" if self.linear else f"φ(x_{i})"

    @property
    def K(self) -> str:
        return "x_i·x_j" if self.linear else "K(x_i, x_j)"

    @property
    def u(self) -> str:
        """The row's weight as a factor."""
        return "u_i " if self.weighted else ""

    @property
    def n(self) -> str:
        """The total weight."""
        return "U" if self.weighted else "n"

    def cap(self, price: str = "") -> str:
        """The price of a row's slack."""
        return f"{price} {self.u}".strip() or "1"


@dataclass(frozen=True)
class Variant:
    name: str
    variables: str
    """Those of the primal."""
    primal: str
    primal_constraints: Sequence[str]
    lagrangian: str
    stationarity: Sequence[tuple[str, str]]
    """Each primal variable, and what follows from a zero derivative in it."""
    dual: str
    dual_constraints: Sequence[str]
    slackness: Sequence[str]
    cap: str | None = None
    """The upper bound on alpha."""
    loss: str | None = None
    """The primal with its slack eliminated."""
    intercepts: Sequence[str] = ("b",)
    """What the intercept of each of the programme's groups stands for."""
    score: str = "y_i f(x_i)"
    """What a row's constraint bounds."""

    @property
    def multipliers(self) -> str:
        return "α, μ" if self.cap else "α"


def variant_of(problem: Problem, symbols: Symbols) -> Variant:
    """The derivation that matches the problem's `reduce`."""
    derive = _DERIVATIONS.get(type(problem).reduce)
    if derive is None:
        raise UnsupportedError(
            f"There is no lesson for {type(problem).__name__}, which has its own reduce()."
        )
    if isinstance(problem, SoftMargin) and problem.loss == "squared_hinge":
        derive = _squared_hinge
    return derive(symbols)


def _margin(s: Symbols) -> str:
    return f"y_i (w·{s.x()} + b)"


def _quadratic(s: Symbols) -> str:
    return f"1/2 ∑_i ∑_j α_i α_j y_i y_j {s.K}"


def _hard_margin(s: Symbols) -> Variant:
    return Variant(
        name="The hard margin",
        variables="w, b",
        primal=_NORM,
        primal_constraints=[f"{_margin(s)} ≥ 1"],
        lagrangian=f"{_NORM} + ∑_i α_i [1 − {_margin(s)}]",
        stationarity=[("w", f"w = ∑_i α_i y_i {s.x()}"), ("b", "∑_i α_i y_i = 0")],
        dual=f"∑_i α_i − {_quadratic(s)}",
        dual_constraints=["α_i ≥ 0", "∑_i α_i y_i = 0"],
        slackness=["α_i [y_i f(x_i) − 1] = 0"],
    )


def _soft_margin(s: Symbols) -> Variant:
    hard, cap, primal = _hard_margin(s), s.cap("C"), f"{_NORM} + C ∑_i {s.u}ξ_i"
    return replace(
        hard,
        name="The soft margin",
        variables="w, b, ξ",
        primal=primal,
        primal_constraints=[f"{_margin(s)} ≥ 1 − ξ_i", "ξ_i ≥ 0"],
        lagrangian=f"{primal} + ∑_i α_i [1 − ξ_i − {_margin(s)}] − ∑_i μ_i ξ_i",
        stationarity=[*hard.stationarity, ("ξ_i", f"α_i + μ_i = {cap}")],
        dual_constraints=[f"0 ≤ α_i ≤ {cap}", "∑_i α_i y_i = 0"],
        slackness=["α_i [y_i f(x_i) − 1 + ξ_i] = 0", f"({cap} − α_i) ξ_i = 0"],
        cap=cap,
        loss=f"{_NORM} + C ∑_i {s.u}max(0, 1 − y_i f(x_i))",
    )


def _squared_hinge(s: Symbols) -> Variant:
    hard, price, primal = _hard_margin(s), s.cap("C"), f"{_NORM} + C ∑_i {s.u}ξ_i^2"
    return replace(
        hard,
        name="The squared-hinge margin",
        variables="w, b, ξ",
        primal=primal,
        primal_constraints=[f"{_margin(s)} ≥ 1 − ξ_i"],
        lagrangian=f"{primal} + ∑_i α_i [1 − ξ_i − {_margin(s)}]",
        stationarity=[*hard.stationarity, ("ξ_i", f"α_i = 2 {price} ξ_i")],
        dual=f"{hard.dual} − ∑_i {{α_i^2}}/{{4 {price}}}",
        slackness=["α_i [y_i f(x_i) − 1 + ξ_i] = 0"],
        loss=f"{_NORM} + C ∑_i {s.u}max(0, 1 − y_i f(x_i))^2",
    )


def _nu_margin(s: Symbols) -> Variant:
    cap, reward = s.cap(), f"{_NORM} − ν {s.n} ρ"
    primal, total = f"{reward} + ∑_i {s.u}ξ_i", f"∑_i α_i = ν {s.n}"
    return Variant(
        name="The ν-soft margin",
        variables="w, b, ρ, ξ",
        primal=primal,
        primal_constraints=[f"{_margin(s)} ≥ ρ − ξ_i", "ξ_i ≥ 0"],
        lagrangian=f"{primal} + ∑_i α_i [ρ − ξ_i − {_margin(s)}] − ∑_i μ_i ξ_i",
        stationarity=[*_hard_margin(s).stationarity, ("ρ", total), ("ξ_i", f"α_i + μ_i = {cap}")],
        dual=f"−{_quadratic(s)}",
        dual_constraints=[f"0 ≤ α_i ≤ {cap}", "∑_i α_i y_i = 0", total],
        slackness=["α_i [y_i f(x_i) − ρ + ξ_i] = 0", f"({cap} − α_i) ξ_i = 0"],
        cap=cap,
        loss=f"{reward} + ∑_i {s.u}max(0, ρ − y_i f(x_i))",
        intercepts=("b + ρ", "b − ρ"),
    )


def _one_class(s: Symbols) -> Variant:
    cap, reward = s.cap(), f"{_NORM} − ν {s.n} ρ"
    primal, total = f"{reward} + ∑_i {s.u}ξ_i", f"∑_i α_i = ν {s.n}"
    return Variant(
        name="The one-class SVM",
        variables="w, ρ, ξ",
        primal=primal,
        primal_constraints=[f"w·{s.x()} ≥ ρ − ξ_i", "ξ_i ≥ 0"],
        lagrangian=f"{primal} + ∑_i α_i [ρ − ξ_i − w·{s.x()}] − ∑_i μ_i ξ_i",
        stationarity=[("w", f"w = ∑_i α_i {s.x()}"), ("ρ", total), ("ξ_i", f"α_i + μ_i = {cap}")],
        dual=f"−1/2 ∑_i ∑_j α_i α_j {s.K}",
        dual_constraints=[f"0 ≤ α_i ≤ {cap}", total],
        slackness=["α_i [f(x_i) + ξ_i] = 0", f"({cap} − α_i) ξ_i = 0"],
        cap=cap,
        loss=f"{reward} + ∑_i {s.u}max(0, −f(x_i))",
        intercepts=("−ρ",),
        score="f(x_i)",
    )


def _epsilon_regression(s: Symbols, head: str = _NORM) -> Variant:
    cap, primal = s.cap("C"), f"{head} + C ∑_i {s.u}(ξ_i^+ + ξ_i^−)"
    above, below = f"y_i − w·{s.x()} − b", f"w·{s.x()} + b − y_i"
    return Variant(
        name="ε-regression",
        variables="w, b, ξ",
        primal=primal,
        primal_constraints=[
            f"{above} ≤ ε + ξ_i^+", f"{below} ≤ ε + ξ_i^−", "ξ_i^+ ≥ 0", "ξ_i^− ≥ 0"
        ],
        lagrangian=f"{primal} + ∑_i α_i^+ [{above} − ε − ξ_i^+] + ∑_i α_i^− [{below} − ε − ξ_i^−]"
        " − ∑_i (μ_i^+ ξ_i^+ + μ_i^− ξ_i^−)",
        stationarity=[
            ("w", f"w = ∑_i (α_i^+ − α_i^−) {s.x()}"),
            ("b", "∑_i (α_i^+ − α_i^−) = 0"),
            ("ξ_i^+", f"α_i^+ + μ_i^+ = {cap}"),
            ("ξ_i^−", f"α_i^− + μ_i^− = {cap}"),
        ],
        dual=f"∑_i y_i β_i − ε ∑_i (α_i^+ + α_i^−) − 1/2 ∑_i ∑_j β_i β_j {s.K}",
        dual_constraints=[
            "β_i = α_i^+ − α_i^−", f"0 ≤ α_i^+ ≤ {cap}", f"0 ≤ α_i^− ≤ {cap}", "∑_i β_i = 0"
        ],
        slackness=[
            "α_i^+ [ε + ξ_i^+ − y_i + f(x_i)] = 0",
            "α_i^− [ε + ξ_i^− + y_i − f(x_i)] = 0",
            f"({cap} − α_i^+) ξ_i^+ = 0",
            f"({cap} − α_i^−) ξ_i^− = 0",
        ],
        cap=cap,
        loss=f"{head} + C ∑_i {s.u}max(0, |y_i − f(x_i)| − ε)",
        score="y_i − f(x_i)",
    )  # fmt: skip


def _nu_regression(s: Symbols) -> Variant:
    fixed = _epsilon_regression(s, head=f"{_NORM} + C ν {s.n} ε")
    total = f"∑_i (α_i^+ + α_i^−) = C ν {s.n}"
    return replace(
        fixed,
        name="ν-regression",
        variables="w, b, ε, ξ",
        stationarity=[*fixed.stationarity[:2], ("ε", total), *fixed.stationarity[2:]],
        dual=f"∑_i y_i β_i − 1/2 ∑_i ∑_j β_i β_j {s.K}",
        dual_constraints=[*fixed.dual_constraints, total],
        intercepts=("b + ε", "b − ε"),
    )


_DERIVATIONS: dict[Any, Callable[[Symbols], Variant]] = {
    HardMargin.reduce: _hard_margin,
    SoftMargin.reduce: _soft_margin,
    NuMargin.reduce: _nu_margin,
    OneClass.reduce: _one_class,
    EpsilonRegression.reduce: _epsilon_regression,
    NuRegression.reduce: _nu_regression,
}
