"""Walking, rewriting, evaluating and quoting CVXPY expressions."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.kernels.data import dense
from qpsvm.modelling.function import Part

_LONGEST_QUOTE = 160


def nodes(*roots: Any) -> Iterator[Any]:
    """Each distinct node of these expressions, objectives or constraints, children first."""
    seen: set[int] = set()

    def visit(node: Any) -> Iterator[Any]:
        if id(node) not in seen:
            seen.add(id(node))
            for child in () if isinstance(node, Part) else node.args:
                yield from visit(child)
            yield node

    for root in roots:
        yield from visit(root)


def rewriter(replace: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function that copies a tree, with `replace(node)` for each node where that is not None."""
    done: dict[int, tuple[Any, Any]] = {}  # It holds each node, so that no id is used again.

    def rewrite(node: Any) -> Any:
        if id(node) not in done:
            if (new := replace(node)) is None:
                args = [rewrite(child) for child in node.args]
                same = all(a is b for a, b in zip(args, node.args, strict=True))
                new = node if same else node.copy(args)
            done[id(node)] = node, new
        return done[id(node)][1]

    return rewrite


def evaluate(expression: Any, known: Callable[[Any], Any]) -> Any:
    """The value by CVXPY's own arithmetic, where `known` gives those of variables and parts."""

    def constant(node: Any) -> Any:
        return cp.Constant(known(node)) if isinstance(node, Part | cp.Variable) else None

    return dense(rewriter(constant)(expression).value)


def quote(node: Any) -> str:
    """An expression or constraint on one short line, with each array as its shape."""

    def named(leaf: Any) -> Any:
        if isinstance(leaf, cp.Constant) and leaf.size > 4:
            return cp.Parameter(leaf.shape, name=f"<{'x'.join(map(str, leaf.shape))} array>")
        return leaf if isinstance(leaf, Part) else None

    with np.printoptions(threshold=8, edgeitems=2):
        text = " ".join(str(rewriter(named)(node)).split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."
