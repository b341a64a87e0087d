"""LIBSVM's model files: a header of `name values` lines, "SV", then a line a support vector.

Its machines are sum(coefficient K) - rho, positive for the first label of each pair.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from qpsvm.estimators.base import BaseSVM
from qpsvm.estimators.classifiers import SVC, BaseSVC, NuSVC
from qpsvm.estimators.model import Model
from qpsvm.estimators.one_class import OneClassSVM
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.io import limits
from qpsvm.io.libsvm_coupling import ImportedNuSVC, ImportedSVC, reordered, with_sorted_classes
from qpsvm.io.limits import ModelFileError, quoted
from qpsvm.kernels import RBF, Linear, Polynomial, Precomputed, Sigmoid

_TYPES: dict[str, Any] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
_KERNELS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "linear": (Linear, ()),
    "polynomial": (Polynomial, ("degree", "gamma", "coef0")),
    "rbf": (RBF, ("gamma",)),
    "sigmoid": (Sigmoid, ("gamma", "coef0")),
    "precomputed": (Precomputed, ()),
}
_LINES = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)


class _Header(dict[str, list[str]]):
    def __missing__(self, name: str) -> list[str]:
        raise ValueError(f"it has no {name} line")

    def numbers(self, name: str, count: int = 1, kind: Any = float) -> Any:
        try:
            values = np.array(self[name], dtype=kind)
        except (ValueError, OverflowError):
            values = np.array([np.nan])
        if len(self[name]) != count or not np.isfinite(values).all():
            raise ValueError(f"its {name} line should have {count:,} number{'s' * (count != 1)}")
        return values

    def choice(self, name: str, options: dict[str, Any]) -> Any:
        if (word := " ".join(self[name])) not in options:
            raise ValueError(f"its {name} {quoted(word)} is none of {', '.join(options)}")
        return options[word]


def read_libsvm_model(text: bytes) -> BaseSVM:
    """The estimator in a model file. Its `first_index_` is the LIBSVM index of column 0."""
    try:
        return _read(text)
    except ModelFileError:
        raise
    except (ValueError, OverflowError) as error:
        raise ModelFileError(
            f"is not a whole LIBSVM model: {error}. Copy or save it again."
        ) from error


def _read(text: bytes) -> BaseSVM:
    header, lines = _Header(), (line for line in io.BytesIO(text) if line.strip())
    for line in lines:
        name, *values = line.decode().split() or [""]
        if name == "SV":
            break
        if name not in _LINES and line.endswith(b"\n"):  # Otherwise the file is cut short.
            raise ModelFileError(
                f"has the line {quoted(line.decode().strip())}, which LIBSVM does not know, and "
                "which may change the predictions. Use the program that wrote this model."
            )
        header[name] = values
    else:
        raise ValueError("it has no SV line")
    if not text.rstrip(b" \t").endswith((b"\n", b"\r")):
        raise ValueError("its last line has no end")
    kind = header.choice("svm_type", _TYPES)
    kernel_type, names = header.choice("kernel_type", _KERNELS)
    given = {n: header.numbers(n, kind=int if n == "degree" else float).item() for n in names}
    classifies = issubclass(kind, BaseSVC)
    k = header.numbers("nr_class", kind=int).item() if classifies else 2
    if not 1 <= k <= limits.MAX_CLASSES:
        raise ValueError(f"it has {k:,} classes, and must have 1 to {limits.MAX_CLASSES:,}")
    n, machines = header.numbers("total_sv", kind=int).item(), k * (k - 1) // 2
    coefficients, vectors, first_index = _support_vectors(list(lines), n, k)
    width = vectors.shape[1]
    if kernel_type is Precomputed:  # Each vector is "0:its row number".
        vectors, first_index = vectors[:, [0]].toarray()[:, 0].astype(np.intp) - 1, 1
        if vectors.min(initial=0) < 0:
            raise ValueError("a support vector lacks its row number")
        width = int(vectors.max(initial=0)) + 1
    intercepts, order = -header.numbers("rho", machines), np.arange(n)
    counts, classes, sigmoids = np.array([n]), None, None
    if classifies:
        counts, classes = header.numbers("nr_sv", k, int), header.numbers("label", k, int)
        if counts.sum() != n or counts.min() < 0 or len(set(classes)) < k or (k == 1 and n):
            raise ValueError("its label or nr_sv line does not match its support vectors")
        if "probA" in header:
            sigmoids = np.column_stack([header.numbers(p, machines) for p in ("probA", "probB")])
    if classes is not None and k == 2:  # Here f is positive for the larger label, which is second.
        if classes[0] > classes[1]:
            classes, counts, order = classes[::-1], counts[::-1], np.roll(order, counts[1])
        else:  # The smallest step up keeps f = 0 with the second label.
            coefficients, intercepts = -coefficients, np.nextafter(-intercepts, np.inf)
            sigmoids = None if sigmoids is None else sigmoids * [1, -1]
    model = Model(
        kernel_type(**given),
        (n, width),
        np.arange(n),
        vectors[order],
        counts,
        np.ascontiguousarray(coefficients[:, order]),
        intercepts,
        "single" if k == 2 else "ovo",
        classes=classes,
        sigmoids=sigmoids,
    )
    given["kernel"] = header["kernel_type"][0].removesuffix("nomial")
    if k == 1 or (sigmoids is not None and k > 2):
        kind = ImportedSVC if kind is SVC else ImportedNuSVC
    estimator: BaseSVM = kind(**given, **({} if sigmoids is None else {"probability": True}))
    estimator.first_index_ = first_index
    return with_sorted_classes(estimator.adopt(model))


def _support_vectors(lines: list[bytes], n: int, k: int) -> tuple[Any, Any, int]:
    """The coefficients, of shape (k - 1, n), the vectors as CSR, and their first index."""
    if len(lines) != n:
        raise ValueError(f"it has {len(lines):,} of its {n:,} support vectors")
    if n == 0:
        return np.zeros((k - 1, 0)), sparse.csr_array((0, 1)), 1
    try:
        parts = [line.split(maxsplit=k - 1) for line in lines]
        coefficients = np.array([part[: k - 1] for part in parts], float).reshape(n, k - 1).T
        rows = b"\n".join(b" ".join([b"0", *part[k - 1 :]]).rstrip() for part in parts)
        vectors = sparse.csr_array(load_svmlight_file(io.BytesIO(rows), zero_based=True)[0])
        if not (np.isfinite(coefficients).all() and np.isfinite(vectors.data).all()):
            raise ValueError
    except (ValueError, OverflowError):
        raise ValueError("a support vector is not `coefficients index:value ...`") from None
    if vectors.shape[1] - 1 > limits.MAX_FEATURE_INDEX:
        raise ValueError(f"a feature index is over the limit of {limits.MAX_FEATURE_INDEX:,}")
    first = int(not vectors.nnz or vectors.indices.min() > 0)
    columns, starts = (vectors.indices - first).astype(np.int32), vectors.indptr.astype(np.int32)
    shape = (n, max(1, vectors.shape[1] - first))
    vectors = sparse.csr_array((vectors.data, columns, starts), shape=shape)
    vectors.eliminate_zeros()
    return coefficients, vectors, first


def libsvm_lines(estimator: BaseSVM, first_index: int) -> Iterator[str]:
    """The lines of an estimator's model file, in which column 0 has index `first_index`."""
    model = estimator.model_
    names = {kernel: name for name, (kernel, _) in _KERNELS.items()}
    if type(model.kernel) not in names:
        raise ModelFileError(
            f"LIBSVM has no kernel like {type(model.kernel).__name__}. "
            f"Use one of {', '.join(_KERNELS)}, or save the model as .npz."
        )
    if model.scheme == "ovr":
        raise ModelFileError("LIBSVM has no one-vs-rest models. Fit with multiclass 'ovo'.")
    if model.scheme == "joint":
        raise ModelFileError("LIBSVM has no function with several outputs. Save the model as .npz.")
    if model.scheme == "ovo" and estimator.break_ties:
        raise ModelFileError("LIBSVM gives tied votes to the first class. Set break_ties=False.")
    if hasattr(estimator, "label_order_"):
        model = reordered(model, estimator.label_order_)
    model = model if model.w is None else _as_normals(model)
    kernel: Any = model.kernel
    order = np.arange(len(model.support))
    like = "epsilon_svr" if model.classes is None else "c_svc"  # Any formulation predicts as these.
    header: dict[str, Any] = {
        "svm_type": next(
            (name for name, kind in _TYPES.items() if isinstance(estimator, kind)), like
        ),
        "kernel_type": names[type(kernel)],
        **{name: int(v) if name == "degree" else v for name, v in kernel.settings().items()},
        "nr_class": 2 if model.classes is None else len(model.classes),
        "total_sv": len(order),
        "rho": -model.intercepts,
    }
    if model.classes is not None:
        labels, counts = _whole_numbers(model.classes), model.counts
        if model.scheme == "single":
            labels, counts, order = labels[::-1], counts[::-1], np.roll(order, counts[1])
        header["label"] = labels
        if model.sigmoids is not None:
            header["probA"], header["probB"] = _sigmoids(model).T
        header["nr_sv"] = counts
    for name, values in header.items():
        yield " ".join(map(str, [name, *np.ravel(values).tolist()])) + "\n"
    yield "SV\n"
    if isinstance(kernel, Precomputed):
        vectors, first_index = sparse.csr_array(np.add(model.vectors, 1)[:, None]), 0
    else:
        vectors = sparse.csr_array(model.vectors)
    # The first vector lists the first and last columns even if they are zero, so that the file
    # shows where the indices start and end. Those from 1 need no start.
    ends = [0, vectors.shape[1] - 1][first_index:]
    for i in order:
        span = slice(vectors.indptr[i], vectors.indptr[i + 1])
        pairs = dict.fromkeys(ends if i == order[0] else (), 0.0)
        pairs.update(zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True))
        words = (f"{j + first_index}:{pairs[j]}" for j in sorted(pairs))
        yield " ".join([*map(str, model.coefficients[:, i].tolist()), *words]) + " \n"


def _as_normals(model: Model) -> Model:
    """A linear model with each machine's w as its only vector, in the class of its positive side.

    Far from the origin, sum(beta_i x_i.x) cancels and loses every digit, where w.x does not.
    """
    machines, k = len(model.intercepts), len(model.counts)
    owners, coefficients = np.array([k - 1]), np.ones((1, 1))
    if model.scheme == "ovo":
        owners, coefficients = model.pairs.first, np.eye(k - 1)[:, model.pairs.second - 1]
    counts, support = np.bincount(owners, minlength=k), np.arange(machines)
    return replace(
        model, support=support, vectors=model.w, counts=counts, coefficients=coefficients
    )


def _sigmoids(model: Any) -> Any:
    """LIBSVM has no absent classes, so each gets a probability near 0 against any other."""
    if model.absent is None or model.scheme != "ovo":
        return model.sigmoids
    side = model.absent[model.pairs.first].astype(int) - model.absent[model.pairs.second]
    return np.where(side[:, None], np.outer(side, [0.0, 40.0]), model.sigmoids)


def _whole_numbers(classes: Any) -> list[int]:
    for label in classes.tolist():
        if not isinstance(label, int | float) or label % 1 or not -(2**31) <= label < 2**31:
            raise ModelFileError(
                f"LIBSVM's labels are 32-bit whole numbers, and {quoted(label)} is not one. "
                "Number the classes, or save the model as .npz."
            )
    return [int(label) for label in classes]
