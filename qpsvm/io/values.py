"""Python values as JSON and plain arrays. Only the types named here can ever be built."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.estimators.formulation import Missing, name_of
from qpsvm.io.limits import ModelFileError
from qpsvm.kernels import functions

_KERNELS = {
    name: getattr(functions, name)
    for name in (
        *("Linear", "Polynomial", "RBF", "Sigmoid", "Precomputed"),
        *("Sum", "Product", "Multiple"),
    )
}


@dataclass
class Encoder:
    """Turns values into JSON, and collects their arrays."""

    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __call__(self, value: Any, name: str) -> Any:
        """JSON for a value. Its arrays get keys that start with `name`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple | list):
            return {"tuple": [self(item, name) for item in value]}
        if isinstance(value, dict):
            return {"dict": [self(pair, name)["tuple"] for pair in value.items()]}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": self(value.tolist(), name)["tuple"]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            while name in self.arrays:  # The items of a tuple share one name.
                name += "+"
            self.arrays[name] = value
            return {"array": name}
        if sparse.issparse(value):
            value = value.tocsr()
            parts = {part: getattr(value, part) for part in ("data", "indices", "indptr", "shape")}
            return {"csr": self.each(parts, name)}
        if type(value) in _KERNELS.values():
            parts = {part.name: getattr(value, part.name) for part in fields(value)}
            return {"kernel": type(value).__name__, "parameters": self.each(parts, name)}
        if callable(value):
            raise ModelFileError(
                "A custom kernel is code, which a model file never holds. Build the kernel from "
                "qpsvm's own, fit on its precomputed matrix, or pickle the model."
            )
        raise ModelFileError(
            f"A model file cannot hold the {type(value).__name__} in {name.rpartition('.')[2]}. "
            "Use numbers or text, or pickle the model."
        )

    def each(self, values: Mapping[str, Any], name: str) -> dict[str, Any]:
        """JSON for each of several named values."""
        return {key: self(value, f"{name}.{key}") for key, value in values.items()}


class SettingsEncoder(Encoder):
    """For a formulation's settings. They do not predict, so one that is code keeps only a name."""

    def __call__(self, value: Any, name: str) -> Any:
        try:
            return self._whole(value, name)
        except ModelFileError:
            return {"missing": name_of(value)}

    def _whole(self, value: Any, name: str) -> Any:
        if isinstance(value, list):
            return {"list": [self._whole(item, name) for item in value]}
        return Encoder(self.arrays)(value, name)


@dataclass(frozen=True)
class Decoder:
    """The inverse of `Encoder`."""

    arrays: Mapping[str, NDArray[Any]]

    def __call__(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(map(self, items))
            case {"list": items}:
                return list(map(self, items))
            case {"missing": str(name)}:
                return Missing(name)
            case {"dict": pairs}:
                return {self(key): self(value) for key, value in pairs}
            case {"objects": items}:
                return np.array([*map(self, items)], dtype=object)
            case {"array": name}:
                return self.arrays[name]
            case {"csr": parts}:
                data, indices, indptr, shape = map(
                    self.each(parts).get, ("data", "indices", "indptr", "shape")
                )
                matrix = sparse.csr_array((data, indices, indptr), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case {"kernel": name, "parameters": parameters}:
                return _KERNELS[name](**self.each(parameters))
        raise ValueError("unknown kind of value")

    def each(self, nodes: Mapping[str, Any]) -> dict[str, Any]:
        """Each of several named values."""
        return {key: self(node) for key, node in nodes.items()}
