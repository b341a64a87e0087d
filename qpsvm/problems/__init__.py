"""The SVM variants that users declare. Each reduces to the programme, and maps its answer back."""

from qpsvm.problems.base import Problem
from qpsvm.problems.classification import Classification, HardMargin, NuMargin, SoftMargin
from qpsvm.problems.one_class import OneClass
from qpsvm.problems.regression import EpsilonRegression, NuRegression, Regression
from qpsvm.problems.solution import Solution

__all__ = [
    "Classification",
    "EpsilonRegression",
    "HardMargin",
    "NuMargin",
    "NuRegression",
    "OneClass",
    "Problem",
    "Regression",
    "SoftMargin",
    "Solution",
]
