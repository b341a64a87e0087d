"""Refusing a model that is written wrongly, with the term at fault in the message."""

import warnings
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.errors import NotConvexError
from qpsvm.kernels.data import is_sparse
from qpsvm.modelling.expressions import kind, nodes, quote
from qpsvm.modelling.function import Part, Values

_DEEPEST = 120  # CVXPY and the lowering both recurse, by several frames a level.
_STRETCHES = "promote", "broadcast_to"


def check_depth(every: list[Any]) -> None:
    """`every` has children first."""
    depth: dict[int, int] = {}
    for node in every:
        depth[id(node)] = 1 + max((depth.get(id(child), 0) for child in node.args), default=0)
    if (deepest := max(depth.values())) > _DEEPEST:
        raise ValueError(
            f"An expression is nested {deepest} deep (limit {_DEEPEST}). Collect its terms in a "
            "list, and combine them at once, as with sum(terms) or cp.maximum(*terms)."
        )


def check_shapes(node: Any) -> None:
    """Refuse a column against a flat vector, if only one of them holds a function's values."""
    if not (
        isinstance(node, cp.constraints.Inequality | cp.constraints.Equality)
        or kind(node) in ("addexpression", "multiply", "divexpression", "maximum", "minimum")
    ):
        return
    if len(node.shape) != 2 or (n := node.shape[0]) != node.shape[1] or n == 1:
        return
    args = [_unstretched(arg) for arg in node.args]
    columns, flat = (
        [any(isinstance(each, Part) for each in nodes(arg)) for arg in args if arg.shape == shape]
        for shape in ((n, 1), (n,))
    )
    if columns and flat and any(columns) != any(flat):
        raise ValueError(
            f"{quote(node)} combines the shapes ({n}, 1) and ({n},), which gives all {n} by {n} "
            "pairs. Flatten the column, as with y.ravel(). For all pairs, write v[None, :] for the "
            "flat one."
        )


def check_numbers(node: Any) -> None:
    """Refuse NaN, complex numbers, and infinities other than a bound that does not bind."""
    if isinstance(node, cp.Variable):
        if any(node.attributes[name] for name in ("boolean", "integer", "complex", "imag")):
            raise NotConvexError(f"The variable {node.name()} must be real and continuous.")
    elif kind(node) == "divexpression" and node.args[1].is_constant():
        if not np.all(_numbers(node.args[1])):
            raise ValueError(f"There is a division by zero in {quote(node)}.")
    elif kind(node) == "huber" and not np.isfinite(node.M.value).all():
        raise ValueError(f"The threshold of {quote(node)} must be finite.")
    if kind(node) in (*_STRETCHES, "negexpression"):  # Their user is quoted instead.
        return
    is_bound = isinstance(node, cp.constraints.Inequality)
    for side, arg in enumerate(node.args):
        while kind(arg) in (*_STRETCHES, "negexpression") and not is_bound:
            arg = arg.args[0]
        if not _is_data(arg := _unstretched(arg), is_bound):
            continue
        values = _numbers(arg)
        if np.iscomplexobj(values):
            raise ValueError(f"There are complex numbers in {quote(node)}.")
        if np.isnan(values).any():
            raise ValueError(f"There is NaN in {quote(node)}.")
        if (np.isinf(values) & ~(is_bound & ((values > 0) == side))).any():
            raise ValueError(
                f"There is an infinite number in {quote(node)}. Only a bound that does not bind "
                "may be infinite: write an infinite weight as a constraint."
            )


def check_labels(node: Any) -> None:
    """Warn of `1 - y f(X)` or `y f(X) >= 1 - slack`, where y is 0 and 1 or else 1 and 2."""
    if isinstance(node, cp.constraints.Inequality):
        least, margins = node.args[0], [node.args[1]]
    elif kind(node) == "addexpression":
        least, margins = node, [a.args[0] for a in node.args if kind(a) == "negexpression"]
    else:
        return
    terms = map(_unstretched, least.args if kind(least) == "addexpression" else [least])
    if not any(
        isinstance(term, cp.Constant) and term.size == 1 and term.value == 1 for term in terms
    ):
        return
    for margin in (each for each in margins if kind(each) == "multiply"):
        for y, values in margin.args, margin.args[::-1]:
            if isinstance(y, cp.Constant) and isinstance(values, Values) and y.ndim == 1:
                labels = np.unique(y.value).tolist()
                if labels in ([0, 1], [1, 2]):
                    warnings.warn(
                        f"{quote(node)} looks like a margin, but its labels are {labels[0]:g} and "
                        f"{labels[1]:g}. A margin needs -1 and +1, as qpsvm.Classifier gives.",
                        stacklevel=4,
                    )


def check_convex(root: Any, describe: Callable[[Any], str]) -> None:
    """Of the objective or a constraint."""
    if root.is_dcp():
        return
    fault = next(node for node in nodes(root) if not node.is_dcp())
    is_objective = isinstance(root, cp.Minimize | cp.Maximize)
    total = root.args[0] if fault is root and is_objective else fault
    if kind(total) == "addexpression":  # The term that bends the wrong way.
        concave = isinstance(root, cp.Maximize) and total is root.args[0]
        fault = next((a for a in total.args if not (-a if concave else a).is_convex()), total)
    elif is_objective:
        fault = total
    hint = ""
    for node in nodes(fault):
        if kind(node) in ("multiply", "mulexpression", "divexpression") and not node.is_affine():
            for weight in (a for a in node.args if a.is_constant() and not a.is_nonneg()):
                if (_numbers(weight) < 0).any():
                    hint = " It has a negative weight."
                elif weight.parameters():
                    hint = f" Make the parameter {weight.parameters()[0].name()} with nonneg=True."
    where = "the objective" if is_objective else f"{describe(root)},"
    inside = "" if fault is root else f", because of {quote(fault)}"
    raise NotConvexError(f"By CVXPY's rules, {where} is not convex{inside}.{hint}")


def _unstretched(node: Any) -> Any:
    return _unstretched(node.args[0]) if kind(node) in _STRETCHES else node


def _is_data(node: Any, whole: bool) -> bool:
    return bool(node.is_constant() if whole else isinstance(node, cp.Constant | cp.Parameter))


def _numbers(constant: Any) -> Any:
    value = _unstretched(constant).value
    return np.asarray(value.tocsr().data if is_sparse(value) else value)
