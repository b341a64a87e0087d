"""scikit-learn's own checks and tests, run on these estimators."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn import svm
from sklearn.utils.estimator_checks import check_estimator

import qpsvm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        qpsvm.SVC(tol=1e-10),
        qpsvm.SVC(tol=1e-10, multiclass="ovr"),
        qpsvm.SVC(tol=1e-10, kernel="linear"),
        qpsvm.NuSVC(tol=1e-10, nu=0.35),  # The weighted checks' classes allow nu up to 0.35.
        qpsvm.SVR(tol=1e-10),
        qpsvm.NuSVR(tol=1e-10),
        qpsvm.OneClassSVM(tol=1e-10),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    exempt = {}
    if isinstance(estimator, qpsvm.NuSVC):
        exempt["check_class_weight_classifiers"] = "its class weights make nu infeasible"
    check_estimator(estimator, expected_failed_checks=exempt)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_of_scikit_learn_has_the_same_default(name):
    theirs, ours = getattr(svm, name)().get_params(), getattr(qpsvm, name)().get_params()
    if "probability" in theirs:
        theirs["probability"] = False  # It reads "deprecated" from 1.9 on.
    assert {key: ours[key] for key in theirs} == theirs


def test_the_installed_tests_of_sklearn_svm_pass_with_these_classes(tmp_path):
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
    path = [str(Path(__file__).parent), *sys.path]
    alone = {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "swap_into_sklearn", "--pyargs", *modules],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **alone},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert result.returncode == 0, result.stdout[-6000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 200
