"""Walking, rewriting, evaluating and quoting CVXPY expressions."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from qpsvm.kernels.data import dense
from qpsvm.modelling.function import Length, Part

_LONGEST_QUOTE = 160
_MOST_TERMS = 12  # Of a sum or a list of constraints, that are printed.
_SUM, _PRODUCT, _CALL = range(3)  # How tightly the text of an expression binds.
_OPERATORS = {"multiply": "*", "mulexpression": "@", "divexpression": "/"}
_RELATIONS = {"inequality": "<=", "equality": "=="}
_SILENT = "promote", "broadcast_to", "psd_wrap"


def nodes(*roots: Any) -> Iterator[Any]:
    """Each distinct node of these expressions, objectives or constraints, children first."""
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, visited = stack.pop()
        if visited:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            children = () if isinstance(node, Part) else reversed(node.args)
            stack += [(node, True), *((child, False) for child in children)]


def kind(node: Any) -> str:
    """Its class's name, in lower case and without the endings that differ between releases."""
    return type(node).__name__.lower().removesuffix("approx").removesuffix("atom")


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


class Readable(cp.Problem):  # type: ignore[misc]
    """A `cvxpy.Problem` that prints in a few lines at any size."""

    def __str__(self) -> str:
        lines: list[str] = []
        for constraint in self.constraints:
            line = quote(constraint)
            left, chained, right = line.partition(" <= ")
            if chained and lines and lines[-1].partition(" <= ")[2] == left:
                lines[-1] += f" <= {right}"
            else:
                lines.append(line)
        listed = "\n           ".join(_abridged(lines))
        return quote(self.objective, 1000) + f"\nsubject to {listed}" * bool(lines)


def quote(node: Any, longest: int = _LONGEST_QUOTE) -> str:
    """An expression or constraint on one line, as it is written, with an array as its shape."""
    texts: dict[int, tuple[str, int]] = {}
    for each in nodes(node):
        args = [] if isinstance(each, Part) else [texts[id(arg)] for arg in each.args]
        text, binding = _written(each, args)
        texts[id(each)] = text if len(text) <= longest else f"{text[: longest - 3]}...", binding
    return texts[id(node)][0]


def _written(node: Any, args: list[tuple[str, int]]) -> tuple[str, int]:
    """One node's text and how tightly it binds, from those of its arguments."""
    name, words = kind(node), [text for text, _ in args]

    def held(k: int, binding: int) -> str:
        return words[k] if args[k][1] >= binding else f"({words[k]})"

    if not args:
        return _constant(node) if isinstance(node, cp.Constant) else node.name(), _CALL
    if name in _SILENT or (name == "sum" and node.args[0].size == 1):
        return args[0]
    if name == "addexpression":
        first, *rest = _abridged(words)
        return first + "".join(f" - {w[1:]}" if w[0] == "-" else f" + {w}" for w in rest), _SUM
    if name == "negexpression":
        text = held(0, _PRODUCT)
        return text[1:] if text[0] == "-" else f"-{text}", _PRODUCT
    if name in _OPERATORS:
        return f"{held(0, _PRODUCT)} {_OPERATORS[name]} {held(1, _CALL)}", _PRODUCT
    if name in _RELATIONS:
        flipped = name == "inequality" and words[0] == "0" and node.args[1].args
        return f"{words[1]} >= 0" if flipped else f" {_RELATIONS[name]} ".join(words), _SUM
    if name in ("minimize", "maximize"):
        return f"{name} {words[0]}", _SUM
    if name in ("index", "special_index"):
        keys = node.get_data()[-1]
        keys = keys if isinstance(keys, tuple) else (keys,)
        return f"{held(0, _CALL)}[{', '.join(map(_key, keys))}]", _CALL
    if name == "transpose":
        return f"{held(0, _CALL)}.T", _CALL
    if isinstance(length := node.args[0], Length):
        return f"{length.function.name}.{'norm' if name == 'pnorm' else 'squared_norm'}", _CALL
    if name in ("power", "pnorm"):
        p = float(getattr(node.p, "value", node.p))
        name = {"power": "square", "pnorm": "norm"}[name] if p == 2 else name
        words += [f"{p:g}"] * (p != 2)
    elif name == "huber":
        words.append(quote(node.M))
    elif name == "sum_largest":
        words.append(f"{node.k:g}")
    elif (name, words[1:]) in (("maximum", ["0"]), ("quad_over_lin", ["1"])):
        name, words = "pos" if name == "maximum" else "sum_squares", words[:1]
    if getattr(node, "axis", None) is not None:
        words.append(f"axis={node.axis}")
    return f"{name.replace('quadform', 'quad_form')}({', '.join(_abridged(words))})", _CALL


def _constant(node: Any) -> str:
    if not node.shape:
        return f"{np.asarray(node.value).item() + 0:g}"
    if (name := str(node.name())).isidentifier():
        return name
    if node.ndim == 1 and node.size <= 4:
        return f"[{', '.join(f'{value + 0:g}' for value in dense(node.value))}]"
    return f"<{'x'.join(map(str, node.shape))} array>"


def _key(key: Any) -> str:
    if isinstance(key, slice):
        ends = key.start, key.stop, *[key.step] * (key.step is not None)
        return ":".join("" if end is None else str(end) for end in ends)
    return str(key) if np.ndim(key) == 0 else f"<{np.size(key)} array>"


def _abridged(items: list[str]) -> list[str]:
    return items if len(items) <= _MOST_TERMS else [*items[: _MOST_TERMS - 3], "...", *items[-2:]]
