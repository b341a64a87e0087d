"""Affine expressions as sparse matrices, with one rule for each kind of affine atom."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.arrays import Floats, Indices
from qpsvm.kernels.data import dense

_CANCELLED = 1e-12  # A sum this small, beside the sizes of its terms, is rounding.


class Affine(NamedTuple):
    """matrix @ x + offset, with the entries in C order. Missing columns are zero."""

    matrix: Any
    offset: Floats

    @classmethod
    def constant(cls, value: Any) -> Affine:
        offset = np.asarray(dense(value), float).ravel()
        return cls(sparse.csr_array((len(offset), 1)), offset)

    @classmethod
    def of_columns(cls, columns: Indices) -> Affine:
        """x[columns]"""
        n = columns.size
        parts = np.ones(n), columns.ravel(), np.arange(n + 1)
        return cls(sparse.csr_array(parts, shape=(n, int(columns.max(initial=0)) + 1)), np.zeros(n))

    def widened(self, width: int) -> Any:
        """The matrix, with this many columns."""
        A = self.matrix
        return sparse.csr_array((A.data, A.indices, A.indptr), shape=(A.shape[0], width))

    def plus(self, other: Affine) -> Affine:
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        if not (self.matrix.nnz and other.matrix.nnz):
            matrix = (self if self.matrix.nnz else other).matrix
        else:
            matrix = self.widened(width) + other.widened(width)
        return Affine(matrix, self.offset + other.offset)

    def times(self, factors: Floats | float) -> Affine:
        """Each entry times its factor."""
        A = self.matrix
        each = np.broadcast_to(factors, self.offset.shape) if np.ndim(factors) else factors
        data = A.data * (np.repeat(each, np.diff(A.indptr)) if np.ndim(each) else each)
        parts = data, A.indices, A.indptr
        return Affine(sparse.csr_array(parts, shape=A.shape), self.offset * each)

    def take(self, entries: Indices) -> Affine:
        return Affine(self.matrix[entries], self.offset[entries])

    def mapped(self, T: Any) -> Affine:
        """T @ self, without the coefficients that only rounding has kept from cancelling."""
        T = sparse.csr_array(T)
        (product := T @ self.matrix).sort_indices()
        factors = np.diff(T.indptr), np.abs(T.data), np.abs(self.matrix.data)
        largest = np.prod([each.max(initial=0) for each in factors])  # Of any sum of sizes.
        if np.abs(product.data).min(initial=np.inf) <= _CANCELLED * largest:
            kept = abs(product) > _CANCELLED * (abs(T) @ abs(self.matrix))
            product = sparse.csr_array(product.multiply(kept))
        return Affine(product, T @ self.offset)


def stacked(parts: Sequence[Affine]) -> Affine:
    if len(parts) == 1:
        return parts[0]
    width = max(part.matrix.shape[1] for part in parts)
    matrix = sparse.vstack([part.widened(width) for part in parts], format="csr")
    return Affine(matrix, np.concatenate([part.offset for part in parts]))


def broadcast(value: Affine, shape: tuple[int, ...], to: tuple[int, ...]) -> Affine:
    return value if shape == to else value.take(np.broadcast_to(_numbered(shape), to).ravel())


def groups_of(atom: Any) -> Indices:
    """For an atom that reduces along an axis, the entry of its result that each input goes to."""
    shape, axis = atom.args[0].shape, getattr(atom, "axis", None)
    kept = np.zeros(shape, bool).any(axis=axis, keepdims=True).shape
    return np.broadcast_to(_numbered(kept), shape).ravel()


def summed(atom: Any, value: Affine) -> Affine:
    """The sum of `value`, which has the shape of the atom's argument, along the atom's axis."""
    groups = groups_of(atom)
    parts = np.ones(len(groups)), (groups, np.arange(len(groups)))
    return value.mapped(sparse.csr_array(parts, shape=(atom.size, len(groups))))


def apply(atom: Any, args: list[Any]) -> Affine:
    """An affine atom of these arguments, each an `Affine` or, if it is constant, None."""
    return _RULES.get(type(atom), _by_gradient)(atom, args)


def _numbered(shape: tuple[int, ...], first: int = 0) -> Indices:
    return first + np.arange(int(np.prod(shape))).reshape(shape)


def _filled(atom: Any, args: list[Any]) -> list[Affine]:
    return [a or Affine.constant(node.value) for a, node in zip(args, atom.args, strict=True)]


def _add(atom: Any, args: list[Any]) -> Affine:
    pairs = zip(_filled(atom, args), atom.args, strict=True)
    terms = [broadcast(value, node.shape, atom.shape) for value, node in pairs]
    while len(terms) > 1:  # In pairs, so that a sum of many terms is not copied once for each.
        odd = terms[len(terms) // 2 * 2 :]
        terms = [a.plus(b) for a, b in zip(terms[::2], terms[1::2], strict=False)] + odd
    return terms[0]


def _scale(atom: Any, args: list[Any]) -> Affine:
    k = int(args[0] is None)
    factor = np.broadcast_to(dense(atom.args[1 - k].value), atom.shape).ravel()
    factor = 1 / factor if type(atom) is type(_x / 2) else factor
    return broadcast(args[k], atom.args[k].shape, atom.shape).times(factor)


def _product(atom: Any, args: list[Any]) -> Affine:
    left, right = atom.args
    if max(left.ndim, right.ndim) > 2:
        return _by_gradient(atom, args)
    if args[0] is None:  # In C order, M V is (M kron I) V, and V M is (I kron M') V.
        M, value, copies = left.value, args[1], right.size // right.shape[0]
        T = sparse.kron(sparse.csr_array(M.reshape(-1, right.shape[0])), sparse.eye_array(copies))
    else:
        M, value, copies = right.value, args[0], left.size // left.shape[-1]
        T = sparse.kron(sparse.eye_array(copies), sparse.csr_array(M.reshape(left.shape[-1], -1)).T)
    return value.mapped(T)  # type: ignore[no-any-return]


def _select(atom: Any, args: list[Any]) -> Affine:
    """An atom that only moves entries shows where to, when it is given their numbers."""
    edges = np.cumsum([0] + [node.size for node in atom.args])
    numbers = [_numbered(node.shape, first) for node, first in zip(atom.args, edges, strict=False)]
    chosen = np.asarray(atom.numeric(numbers)).astype(np.intp).ravel()
    return stacked(_filled(atom, args)).take(chosen)


def _by_gradient(atom: Any, args: list[Any]) -> Affine:
    """Any other affine atom, through CVXPY's own Jacobian, which is in Fortran order."""
    inputs = [
        node if value is None else cp.Variable(node.shape, value=np.zeros(node.shape))
        for node, value in zip(atom.args, args, strict=True)
    ]
    copy = atom.copy(inputs)
    total, gradients = Affine.constant(copy.value), copy.grad
    for node, value in zip(inputs, args, strict=True):
        if value is not None:
            jacobian = sparse.csr_array(gradients[node].reshape(node.size, atom.size)).T.tocsr()
            rows, columns = (_numbered(e.shape[::-1]).T.ravel() for e in (atom, node))
            total = total.plus(value.mapped(jacobian[rows][:, columns]))
    return total


# Atoms are named by example, because their classes' names differ between CVXPY's releases.
_x, _M = cp.Variable(2), cp.Variable((2, 2))
_SELECTIONS = (
    _x[:1], _x[[0]], _M.T, cp.vec(_M, order="F"), cp.promote(_x[0], (2,)), cp.hstack([_x, _x]),
    cp.vstack([_x, _x]), cp.concatenate([_x, _x]), cp.broadcast_to(_x, (2, 2)),
)  # fmt: skip
_RULES: dict[type, Callable[[Any, list[Any]], Affine]] = {
    type(_x + _x): _add,
    type(-_x): lambda atom, args: args[0].times(-1.0),
    type(cp.multiply(np.ones(2), _x)): _scale,
    type(_x / 2): _scale,
    type(np.ones((2, 2)) @ _x): _product,
    type(cp.sum(_x)): lambda atom, args: summed(atom, args[0]),
    **dict.fromkeys(map(type, _SELECTIONS), _select),
}
