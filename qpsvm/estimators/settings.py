"""A formulation's settings, and the numbers in a kernel, as parameters of an estimator."""

from __future__ import annotations

import copy
import inspect
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, Self

from sklearn.base import BaseEstimator

from qpsvm.estimators.formulation import REQUIRED, Missing, Signature
from qpsvm.kernels import Kernel

_PREFIX = "formulation__"


class HasSettings(BaseEstimator):  # type: ignore[misc]
    """An estimator with a `formulation`, whose settings arrive in `__init__` as `**settings`.

    A setting that shares its name with one of the estimator's own is `formulation__name`.
    """

    formulation: Any
    kernel: Any
    _settings: dict[str, Any]
    """Those that were given. It is replaced and never changed, because copies share it."""
    _has_class_weight = False  # Whether `set_params` has given one, even None.

    def _keep(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: arguments[name] for name in _own_names(type(self).__init__)})
        self._settings = arguments["settings"]

    def __getattr__(self, name: str) -> Any:
        if "_settings" in vars(self) and name[0] != "_" and not hasattr(type(self), name):
            settings = self.settings()
            if name in settings:
                return settings[name]
        return object.__getattribute__(self, name)  # Raises, with a property's own message.

    def __setattr__(self, name: str, value: Any) -> None:
        is_plain = name[0] != "_" and name not in _own_names(type(self).__init__)
        if is_plain and (name in self._settings or name in Signature(self.formulation).defaults):
            name, value = "_settings", self._settings | {name: value}
        object.__setattr__(self, name, value)

    def __sklearn_clone__(self) -> Self:
        # Defaults stay unset, so that a search can put another formulation in the copy.
        other: Self = super().__sklearn_clone__()
        other._settings = {name: other._settings[name] for name in self._settings}
        return other

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's parameters and the formulation's; if `deep`, also `kernel__gamma`."""
        own = {name: vars(self)[name] for name in _own_names(type(self).__init__)}
        # Other programs take this key to mean that any class weights can be obeyed.
        is_set = self._has_class_weight or own.get("class_weight") is not None
        if not (is_set or Signature(self.formulation).takes_weights):
            own.pop("class_weight", None)
        parameters = own | self.settings()
        if not deep:
            return parameters
        return parameters | _nested(parameters | {"kernel": self._kernel()})

    def set_params(self, **parameters: Any) -> Self:
        """Set any of `get_params`. A kernel is replaced by a changed copy."""
        own = _own_names(type(self).__init__)
        state = {name: parameters.pop(name) for name in own if name in parameters}
        signature = Signature(state.get("formulation", self.formulation))
        changed = copy.copy(self)  # So that a refusal changes nothing.
        changed.__dict__.update(state)
        if "class_weight" in state:
            changed._has_class_weight = True
        for key in sorted(parameters, key=lambda key: key.count("__")):
            name, _, inner = key.removeprefix(_PREFIX).partition("__")
            value = parameters[key]
            if name == "kernel" and inner:
                changed.kernel = _changed(changed._kernel(), inner, value, name)
                continue
            signature.check(name)
            if inner:
                value = _changed(changed.settings().get(self._key(name)), inner, value, name)
            changed._settings = changed._settings | {self._key(name): value}
        self.__dict__.update(vars(changed))
        return self

    def get_metadata_routing(self) -> Any:
        """With metadata routing, `fit` asks for any array that the formulation names."""
        request = super().get_metadata_routing()
        for name in Signature(self.formulation).defaults:
            request.fit.add_request(param=name, alias=True)
        return request

    def _key(self, name: str) -> str:
        return _PREFIX + name if name in _own_names(type(self).__init__) else name

    def settings(self) -> dict[str, Any]:
        """The formulation's settings as parameters, with those left at their defaults."""
        defaults = Signature(self.formulation).defaults.items()
        return {self._key(n): v for n, v in defaults if v is not REQUIRED} | self._settings

    def _kernel(self) -> Any:
        """The estimator's kernel, or else the formulation's default, or None."""
        kernel = Signature(self.formulation).kernel if self.kernel is None else self.kernel
        return None if kernel is REQUIRED else kernel

    def _arguments(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """The formulation's keywords, checked, apart from weights and the `arrays` given to fit."""
        signature, owner = Signature(self.formulation), type(self).__name__
        for key, value in ({"formulation": self.formulation} | self._settings).items():
            if isinstance(value, Missing):
                raise ValueError(
                    f"This {owner} came from a model file, which does not hold its {key}, "
                    f"{value.name}. It can predict. To fit it again, first call "
                    f"set_params({key}=...)."
                )
        if not signature.takes_data:
            raise ValueError(
                "A formulation is a function or class that takes (X, y, kernel=, ...) and returns "
                f"a problem, such as qpsvm.SoftMargin. {signature.name} does not take X and y."
            )
        arguments = {key.removeprefix(_PREFIX): value for key, value in self._settings.items()}
        for name in *arguments, *arrays:
            signature.check(name)
        for name in arrays:
            if arguments.pop(name, None) is not None:
                raise ValueError(f"{name} is both a setting and an argument of fit. Give it once.")
        for name, default in signature.defaults.items():
            if name in arguments or name in arrays:
                continue
            if self._key(name) != name:
                raise ValueError(
                    f"Both {signature.name} and {owner} have a {name!r}. Give {_PREFIX}{name}=..., "
                    f"which leaves {name} to {owner}; or rename it in {signature.name}."
                )
            if default is REQUIRED:
                raise ValueError(
                    f"{signature.name} needs {name}. Give it to {owner} or, if it has one entry "
                    "a row, to fit."
                )
        if self.kernel is not None and not signature.takes_kernel:
            raise ValueError(f"{signature.name} takes no kernel, so kernel would have no effect.")
        return arguments


@cache
def _own_names(init: Any) -> tuple[str, ...]:
    parameters = list(inspect.signature(init).parameters.values())[1:]
    return tuple(each.name for each in parameters if each.kind is not each.VAR_KEYWORD)


def _parts(kernel: Any) -> dict[str, Any]:
    """A kernel's own parameters. Any other value has none."""
    if not (isinstance(kernel, Kernel) and is_dataclass(kernel)):
        return {}
    return {each.name: getattr(kernel, each.name) for each in fields(kernel) if each.init}


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    """The parameters of the kernels among `values`, to any depth, as `kernel__first__gamma`."""
    found = {f"{name}__{n}": v for name, value in values.items() for n, v in _parts(value).items()}
    return found | _nested(found) if found else {}


def _changed(kernel: Any, key: str, value: Any, where: str) -> Any:
    """A copy of a kernel, with the parameter that `_nested` calls `where__key` set."""
    (name, _, inner), parts = key.partition("__"), _parts(kernel)
    if name not in parts:
        known = ", ".join(_nested({where: kernel})) or "none. Use a kernel such as qpsvm.RBF()"
        raise ValueError(
            f"Invalid parameter '{where}__{key}': {where} is {kernel!r}, which has {known}."
        )
    value = _changed(parts[name], inner, value, f"{where}__{name}") if inner else value
    return replace(kernel, **{name: value})
