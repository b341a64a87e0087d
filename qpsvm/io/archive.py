"""qpsvm's own model file: an .npz of plain arrays and one JSON record. See docs/model-files.md."""

import json
from dataclasses import fields
from typing import Any, BinaryIO

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from qpsvm import __version__, problems
from qpsvm.estimators.classifiers import SVC, NuSVC
from qpsvm.estimators.formulation import Missing, name_of
from qpsvm.estimators.model import Model
from qpsvm.estimators.one_class import OneClassSVM
from qpsvm.estimators.regressors import SVR, NuSVR
from qpsvm.estimators.wrappers import Classifier, Regressor, Wrapper
from qpsvm.io import limits
from qpsvm.io.consistency import check_steps
from qpsvm.io.libsvm_coupling import ImportedNuSVC, ImportedSVC, with_sorted_classes
from qpsvm.io.limits import ModelFileError
from qpsvm.io.pipelines import FilePipeline, Steps, steps_of
from qpsvm.io.preprocessing import Preprocessor
from qpsvm.io.ranges import RangeScaler
from qpsvm.io.values import Decoder, Encoder, SettingsEncoder
from qpsvm.qp.certificate import Certificate, Status
from qpsvm.solvers import Solver

VERSION = 2
"""The newest format. Only a `Classifier` or a `Regressor` needs it; other files say 1."""
ESTIMATORS = (
    SVC,
    NuSVC,
    SVR,
    NuSVR,
    OneClassSVM,
    ImportedSVC,
    ImportedNuSVC,
    Classifier,
    Regressor,
)
_VARIANTS = {
    name: getattr(problems, name)
    for name in ("HardMargin", "SoftMargin", "NuMargin", "EpsilonRegression", "NuRegression")
}
_SCALERS = (Preprocessor, RangeScaler, StandardScaler, MinMaxScaler, MaxAbsScaler)
_TYPES = {kind.__name__: kind for kind in (*ESTIMATORS, *_SCALERS)}
_PIPELINES = {"Pipeline": Pipeline, "FilePipeline": FilePipeline}
_RECORD = "qpsvm"
_MODEL = (
    *("kernel", "shape_fit", "support", "vectors", "counts", "coefficients", "intercepts"),
    *("scheme", "w", "classes", "class_weight", "absent", "sigmoids", "iterations"),
)
_ATTRIBUTES = ("feature_names_in_", "first_index_", "label_order_")
_CERTIFICATE = [part.name for part in fields(Certificate)]


def storable_steps(model: Any) -> Steps:
    """The model's steps, if they are fitted scalers and then one fitted estimator."""
    steps = steps_of(model) or [("", model)]
    for number, (_, step) in enumerate(steps, start=1):
        allowed = ESTIMATORS if number == len(steps) else _SCALERS
        if type(step) not in allowed:
            raise ModelFileError(
                f"A model file cannot hold {type(step).__module__}.{type(step).__name__} as step "
                f"{number}. It holds one of qpsvm's estimators, after any of Preprocessor, "
                "StandardScaler, MinMaxScaler and MaxAbsScaler. Use those, or pickle the model."
            )
        try:
            check_is_fitted(step)
        except NotFittedError:
            raise ModelFileError(f"This {type(step).__name__} is not fitted. Call fit.") from None
    return steps


def as_arrays(model: Any) -> dict[str, Any]:
    """The members of a model's archive."""
    steps, encode = storable_steps(model), Encoder()
    model = getattr(model, "best_estimator_", model)
    kind = "FilePipeline" if isinstance(model, FilePipeline) else "Pipeline"
    record = {
        "version": VERSION if isinstance(steps[-1][1], Wrapper) else 1,
        "written_by": f"qpsvm {__version__}",
        "pipeline": kind if isinstance(model, Pipeline) else None,
        "steps": [
            {"name": name, "type": type(step).__name__, **_encode_step(step, str(i), encode)}
            for i, (name, step) in enumerate(steps)
        ],
    }
    check_steps([step for _, step in steps])
    text = json.dumps(record, allow_nan=False).encode()
    return {_RECORD: np.frombuffer(text, np.uint8), **encode.arrays}


def read_archive(stream: BinaryIO) -> Any:
    """The model in an archive."""
    try:
        with np.load(stream, allow_pickle=False) as arrays:
            if _RECORD not in arrays:
                raise ModelFileError("is an archive, but not a model. Give one that qpsvm saved.")
            if sum(member.file_size for member in arrays.zip.infolist()) > limits.MAX_MODEL_BYTES:
                raise ModelFileError(
                    f"holds over {limits.MAX_MODEL_BYTES:,} bytes when unpacked, which is the "
                    "limit. Train on fewer rows."
                )
            record = json.loads(arrays[_RECORD].tobytes())
            if record["version"] > VERSION:
                raise ModelFileError(
                    f"has format version {record['version']}, and this qpsvm reads up to "
                    f"{VERSION}. Upgrade qpsvm."
                )
            steps = [(s["name"], _decode_step(s, Decoder(arrays))) for s in record["steps"]]
        check_steps([step for _, step in storable_steps(Pipeline(steps))])
        steps[-1] = steps[-1][0], with_sorted_classes(steps[-1][1])
        return _PIPELINES[record["pipeline"]](steps) if record["pipeline"] else steps[-1][1]
    except ModelFileError:
        raise
    except Exception as error:  # Damage can surface in zip, zlib, NumPy, JSON or a constructor.
        raise ModelFileError("is cut short or damaged. Copy or save it again.") from error


def _encode_step(step: Any, key: str, encode: Encoder) -> dict[str, Any]:
    if isinstance(step, Preprocessor):
        return {"state": encode.each(step.to_arrays(), key)}
    parameters = step.get_params(deep=False)
    if not isinstance(step, ESTIMATORS):
        state = {name: value for name, value in vars(step).items() if name.endswith("_")}
        return {"parameters": encode.each(parameters, key), "state": encode.each(state, key)}
    # These two objects matter only to a later fit.
    if isinstance(step.solver, Solver):
        parameters["solver"] = step.solver.name
    is_wrapper = isinstance(step, Wrapper)
    if not is_wrapper and isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    formulation = _encode_formulation(step, parameters, key, encode) if is_wrapper else {}
    model, state = (
        step.model_,
        {name: vars(step)[name] for name in _ATTRIBUTES if name in vars(step)},
    )
    columns = {n: np.array([getattr(c, n) for c in model.certificates]) for n in _CERTIFICATE}
    return {
        "parameters": encode.each(parameters, f"{key}.parameters"),
        "state": encode.each(state, key),
        "model": encode.each({name: getattr(model, name) for name in _MODEL}, key),
        "certificates": encode.each(columns, f"{key}.certificates"),
        **formulation,
    }


def _encode_formulation(
    step: Wrapper, parameters: dict[str, Any], key: str, encode: Encoder
) -> dict[str, Any]:
    """The formulation's name and its settings, which are moved out of `parameters`."""
    formulation = parameters.pop("formulation")
    settings = {name: parameters.pop(name) for name in step.settings()}
    name = name_of(formulation)
    return {
        "formulation": {"name": name, "built_in": _VARIANTS.get(name) is formulation},
        "settings": SettingsEncoder(encode.arrays).each(settings, f"{key}.settings"),
    }


def _decode_step(record: dict[str, Any], decode: Decoder) -> Any:
    kind, state = _TYPES[record["type"]], decode.each(record["state"])
    if issubclass(kind, Preprocessor):
        return kind.from_arrays(state)
    parameters = decode.each(record["parameters"])
    if issubclass(kind, Wrapper):
        name, built_in = record["formulation"]["name"], record["formulation"]["built_in"]
        parameters["formulation"] = _VARIANTS[name] if built_in else Missing(name)
        parameters |= decode.each(record["settings"])
    step: Any = kind(**parameters)
    vars(step).update({name: value for name, value in state.items() if name.endswith("_")})
    if kind not in ESTIMATORS:
        return step
    columns = {
        name: column.tolist() for name, column in decode.each(record["certificates"]).items()
    }
    columns["status"] = map(Status, columns["status"])
    rows = zip(*columns.values(), strict=True)
    certificates = tuple(Certificate(**dict(zip(columns, row, strict=True))) for row in rows)
    return step.adopt(Model(**decode.each(record["model"]), certificates=certificates))
