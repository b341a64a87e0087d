"""Support vector machines as the convex programmes they are: certified, fast and explained."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Where each public name lives. A module is imported when one of its names is first used.
_MODULES = {
    "errors": "NotConvexError NotSeparableError SolverError TooLargeError UnsupportedError",
    "kernels": "Kernel Linear Polynomial Precomputed RBF Sigmoid",
    "kernels.mercer": "clip_spectrum",
    "qp.certificate": "Certificate Status",
    "qp.programme": "Programme",
    "problems": "EpsilonRegression HardMargin NuMargin NuRegression OneClass SoftMargin",
    "problems.base": "Problem",
    "problems.solution": "Solution",
    "solvers.active_set": "ActiveSet",
    "solvers.base": "Solver",
    "solvers.cvxpy_route": "Cvxpy",
    "solvers.decomposition": "Chunking Osuna",
    "solvers.interior_point": "InteriorPoint",
    "solvers.platt": "Platt",
    "solvers.smo": "SMO",
    "studies.comparison": "Comparison compare",
    "studies.leaving_out": "LeaveOneOut leave_one_out",
    "studies.path": "RegularisationPath regularisation_path",
    "studies.scaling": "ScalingStudy scaling_study",
    "estimators.classifiers": "NuSVC SVC",
    "estimators.regressors": "NuSVR SVR",
    "estimators.one_class": "OneClassSVM",
    "estimators.certify": "certify",
    "estimators.search.grid": "WarmGridSearchCV",
    "teaching.lesson": "explain",
    "teaching.document": "Lesson",
    "teaching.examples": "example",
    "teaching.plots": "plot_boundary plot_gap plot_hulls plot_losses plot_path plot_regions "
    "plot_smo_step plot_tube",
    "io.reading": "read_data",
    "io.dataset": "Dataset",
    "io.limits": "DataError ModelFileError",
    "io.models": "export_libsvm load save",
    "io.pipelines": "FilePipeline",
    "io.preprocessing": "Preprocessor",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qpsvm' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"qpsvm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
