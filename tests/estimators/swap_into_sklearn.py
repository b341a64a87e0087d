"""A pytest plugin that runs scikit-learn's installed SVM tests against qpsvm's estimators.

PYTHONPATH=tests/estimators pytest -p swap_into_sklearn --pyargs sklearn.svm.tests.test_svm
"""

import re

import pytest
import sklearn.svm

import qpsvm

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    setattr(sklearn.svm, name, getattr(qpsvm, name))

LIBLINEAR_ONLY = "liblinear|linear_?sv[cr]|lsvc|crammer_singer|dual_auto"
NO_REGION = "LIBSVM's fault: the rows surround the origin, so the best w is zero and f is noise"

# Patterns of test names. Each test that matches must fail, so that the list cannot go stale.
EXEMPT = {
    r"test_probability_raises_futurewarning|test_svc_nusvc_probA_probB_deprecated": (
        "deprecation warning: probability=True is supported here"
    ),
    r"test_tweak_params": "private attribute: it overwrites _dual_coef_",
    r"test_svc_raises_error_internal_representation": "private attribute: it overwrites _n_support",
    r"test_negative_weights_svc_leave_just_one_label": "negative weights are refused",
    r"test_negative_weight(s_svc_leave_two_labels|_equal_coeffs)\[partial-mask-label-1": (
        "negative weights are refused"
    ),
    r"test_svc_nonfinite_params": (
        "LIBSVM's fault: it expects a fit that ends in NaN; here X is refused first, as too large"
    ),
    r"test_svr_errors": (
        "LIBSVM's fault: it expects fit to accept a kernel that returns 1 x 1 values for 2 rows"
    ),
    r"test_n_iter_libsvm\[42-4-NuSVC": (
        "LIBSVM's fault: for one pair the best w is zero, and it divides by a spurious margin"
    ),
    r"test_n_iter_libsvm\[42-[23]-OneClassSVM": NO_REGION,
    r"test_sparse_oneclasssvm.*(linear-X_train[02]|poly-X_train0)": NO_REGION,
    r"test_custom_kernel_not_array_input": (
        "its kernel indexes out of range unless both arguments are the whole training set; "
        "here a kernel is called on blocks, and on support vectors"
    ),
}


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not re.search(LIBLINEAR_ONLY, item.name, re.IGNORECASE)]
    for item in items:
        if hasattr(item, "callspec") and "negative dimensions" in str(item.callspec.params):
            reason = "LIBSVM's fault: scikit-learn 1.7 expects zero weights to crash NuSVC"
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
        for pattern, reason in EXEMPT.items():
            if re.match(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
