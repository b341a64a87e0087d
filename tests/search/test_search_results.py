"""WarmGridSearchCV against scikit-learn's GridSearchCV around scikit-learn's own SVMs."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, minmax_scale

import qpsvm
from qpsvm import WarmGridSearchCV

TOL = 1e-7
GRID = {"C": [30, 0.5, 4, 100], "gamma": [0.02, 0.2]}
X, y = make_classification(330, 16, n_informative=5, flip_y=0.1, random_state=0)
X3, y3 = make_classification(330, 6, n_informative=4, n_classes=3, random_state=1)
XR, yR = make_friedman1(330, 6, noise=1, random_state=2)
WEIGHTS = np.random.default_rng(0).integers(1, 4, 330).astype(float)


def assert_same(ours, theirs, atol=1e-4):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if "_test_" in key or "_train_" in key:
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=atol, err_msg=key)
    for name in ("best_index_", "n_splits_", "multimetric_"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)


def both(build, grid, X, y, fit=None, **options):
    """Search with `build(qpsvm)` and `build(sklearn.svm)`, and check that they agree."""
    options = {"cv": 3} | options
    ours = WarmGridSearchCV(build(qpsvm), grid, **options).fit(X, y, **(fit or {}))
    theirs = GridSearchCV(build(svm), grid, **options).fit(X, y, **(fit or {}))
    assert_same(ours, theirs)
    return ours, theirs


def classifier(library):
    return library.SVC(tol=TOL)


def test_it_has_the_results_and_methods_of_a_grid_search():
    ours, theirs = both(classifier, GRID, X, y, return_train_score=True)
    assert (ours.best_params_, ours.n_features_in_) == (theirs.best_params_, 16)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert (ours.cv_results_["mean_fit_time"] > 0).all()
    assert ours.best_estimator_.certificate_.status == "optimal"
    assert ours.score(X, y) == theirs.score(X, y)
    copy = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose(copy.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert clone(ours).get_params(deep=False).keys() == theirs.get_params(deep=False).keys()


@pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro"])
def test_several_classes_with_text_labels(scoring):
    both(classifier, GRID, X3, np.array(["b", "c", "a"])[y3], scoring=scoring)


@pytest.mark.parametrize("options", [{"multiclass": "ovr"}, {"probability": True}])
def test_options_of_our_own_match_cold_fits(options):
    estimator = qpsvm.SVC(tol=TOL, random_state=0, **options)
    scoring = "neg_log_loss" if estimator.probability else None
    arguments = {"param_grid": {"C": [1, 5, 25]}, "cv": 2, "scoring": scoring}
    ours = WarmGridSearchCV(estimator, **arguments).fit(X3, y3)
    assert_same(ours, GridSearchCV(estimator, **arguments).fit(X3, y3))


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("SVR", {"C": [1, 10, 100], "epsilon": [0.1, 1]}),
        ("NuSVR", {"C": [1, 4, 16], "nu": [0.2, 0.6]}),
    ],
)
def test_regressors(name, grid):
    both(lambda library: getattr(library, name)(tol=TOL), grid, XR, yR)


def test_variants_without_c():
    both(lambda library: library.NuSVC(tol=TOL), {"nu": [0.4, 0.6, 0.6]}, X, y)
    both(
        lambda library: library.OneClassSVM(tol=TOL), {"nu": [0.2, 0.5]}, X, None,
        scoring=lambda model, Z: model.score_samples(Z).mean(),
    )  # fmt: skip


def test_several_metrics_and_a_list_of_grids():
    grids = [{"kernel": ["linear"], "C": [0.01, 0.1, 1]}, GRID, {"kernel": ["poly"]}, {}]
    both(classifier, grids, X, y, scoring=["roc_auc", "f1"], refit="roc_auc")


def test_callables_see_whole_fitted_models():
    def scores(model, Z, labels):
        shifted = model.decision_function(Z + 1).mean()
        return {"shifted": shifted, "size": abs(model.support_vectors_).mean().round(1)}

    ours, _ = both(classifier, GRID, X, y, scoring=scores, refit=lambda results: 2)
    assert ours.best_index_ == 2
    assert not hasattr(ours, "best_score_")


def test_no_refit():
    ours, _ = both(classifier, {"C": [1, 2]}, X, y, refit=False)
    assert not hasattr(ours, "best_estimator_")


def test_groups_and_weights():
    fit = {"groups": np.arange(330) % 7, "sample_weight": WEIGHTS}
    both(classifier, GRID, X, y, fit, cv=GroupKFold(3), return_train_score=True)


def test_more_folds_than_are_held_at_once():
    both(lambda library: make_pipeline(StandardScaler(), classifier(library)),
         {"svc__C": [1, 10]}, X[:20], y[:20], cv=LeaveOneOut())  # fmt: skip


def test_a_class_that_a_training_fold_lacks():
    rows = np.arange(330)
    both(classifier, GRID, X3, y3, cv=[(rows[y3 > 0], rows[::2])])


def test_sparse_rows_and_kernel_functions():
    sparse = csr_array(np.where(abs(X) > 1, X, 0))
    both(classifier, GRID, sparse, y)
    both(
        lambda library: library.SVC(kernel=laplacian_kernel, tol=TOL), {"C": [1, 3, 9, 27]}, X3, y3
    )


def test_precomputed_kernels():
    K = rbf_kernel(X3, gamma=0.1)
    both(lambda library: library.SVC(kernel="precomputed", tol=TOL), {"C": [1, 9]}, K, y3)
    both(classifier, {"kernel": ["precomputed"], "C": [1, 9]}, K, y3, return_train_score=True)


class Counting(StandardScaler):
    sizes = []  # noqa: RUF012

    def fit(self, X, y=None, sample_weight=None):
        self.sizes.append(len(X))
        return super().fit(X, y, sample_weight)


def test_transformers_are_fitted_once_a_fold_and_setting_on_training_rows():
    grid = [
        {"counting__with_std": [True, False], "svc__C": [1, 10], "svc__gamma": [0.01, 0.1]},
        {"counting__with_std": [True], "svc__kernel": ["linear"], "svc__C": [0.1]},
    ]
    both(lambda library: make_pipeline(Counting(), classifier(library)), grid, X, y)
    Counting.sizes.clear()
    WarmGridSearchCV(make_pipeline(Counting(), qpsvm.SVC()), grid, cv=3).fit(X, y)
    assert Counting.sizes == [220] * 6 + [330]


@pytest.mark.parametrize("scoring", [None, lambda model, Z, labels: model.score(Z, labels)])
def test_a_transformer_that_works_in_place(scoring):
    grid = {"svc__C": [1, 4, 16], "svc__gamma": [0.02, 0.2]}
    options = {"scoring": scoring, "cv": 3, "return_train_score": True, "refit": False}
    in_place = make_pipeline(StandardScaler(copy=False), classifier(qpsvm))
    copying = make_pipeline(StandardScaler(), classifier(svm))
    ours = WarmGridSearchCV(in_place, grid, **options).fit(5 * X + 3, y)
    assert_same(ours, GridSearchCV(copying, grid, **options).fit(5 * X + 3, y))


def test_tables_and_steps_as_parameters():
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=np.where(X[:, 3] > 0, "p", "q"))

    def search(search_class, library):
        columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
        pipeline = Pipeline([("columns", columns), ("scale", None), ("last", "passthrough")])
        grid = [
            {"scale": ["passthrough", MinMaxScaler()], "last": [classifier(library)],
             "last__C": [1, 10]},
            {"last": [RidgeClassifier()], "last__alpha": [1, 1000]},
        ]  # fmt: skip
        return search_class(pipeline, grid, scoring="roc_auc", cv=3).fit(table, pd.Series(y))

    ours = search(WarmGridSearchCV, qpsvm)
    assert_same(ours, search(GridSearchCV, svm))
    assert list(ours.feature_names_in_) == list(table)


def test_weights_in_a_pipeline_by_name_and_by_routing():
    grid = {"svc__C": [1, 10], "svc__gamma": [0.05]}  # Only our "scale" counts the weights.
    by_name = {"svc__sample_weight": WEIGHTS, "standardscaler__sample_weight": WEIGHTS}
    both(lambda library: make_pipeline(StandardScaler(), classifier(library)), grid, X, y, by_name)

    def routed(library):
        last = classifier(library).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        return make_pipeline(scaler, last)

    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=True)
        both(routed, grid, X, y, {"sample_weight": WEIGHTS}, scoring=scorer)


def test_a_subclass_keeps_its_own_predictions():
    class Mirrored(qpsvm.SVC):
        def predict(self, X):
            return super().predict(-X)

    ours = WarmGridSearchCV(Mirrored(tol=TOL), GRID, cv=3).fit(X, y)
    assert_same(ours, GridSearchCV(Mirrored(tol=TOL), GRID, cv=3).fit(X, y))


def test_nested_cross_validation():
    ours, theirs = (
        cross_val_score(search(classifier(library), {"C": [1, 10]}, cv=2), X, y, cv=2)
        for search, library in ((WarmGridSearchCV, qpsvm), (GridSearchCV, svm))
    )
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1"]])
def test_failed_fits_get_the_error_score_and_spare_the_rest_of_their_path(scoring):
    grid = {"C": [1, -1, "x", 10]}
    with pytest.warns(FitFailedWarning, match="6 fits failed out of a total of 12"):
        both(classifier, grid, X, y, error_score=-7, scoring=scoring, refit=False)
    with pytest.raises(ValueError, match="'C' parameter of SVC"):
        WarmGridSearchCV(qpsvm.SVC(), grid, error_score="raise").fit(X, y)


def test_a_hard_margin_on_overlapping_classes_fails_alone():
    search = WarmGridSearchCV(qpsvm.SVC(kernel="linear"), {"C": [np.inf, 0.1, 1]}, error_score=0)
    with pytest.warns(FitFailedWarning, match="NotSeparableError"):
        scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert scores[0] == 0 < scores[1:].min()


def test_failed_transformers_and_failed_scores():
    def scaled(library):
        return make_pipeline(MinMaxScaler(), classifier(library))

    grid = {"minmaxscaler__feature_range": [(1, 0), (0, 1)], "svc__C": [1, 10]}
    with pytest.warns(FitFailedWarning, match="feature range"):
        both(scaled, grid, X, y, error_score=0)
    for bad in np.nan, np.inf:  # The scaler lets NaN through, and refuses infinity.
        spoiled, split = np.vstack([X[:-1], np.full(16, bad)]), [(range(300), range(300, 330))]
        search = WarmGridSearchCV(scaled(qpsvm), {"svc__C": [1, 10]}, cv=split, refit=False)
        with pytest.warns(UserWarning, match="Scoring failed"):
            assert search.set_params(error_score=-1).fit(spoiled, y).best_score_ == -1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"D": [1]}}, "Invalid parameter 'D'"),
        ({"param_grid": {"C": []}}, "non-empty"),
        ({"param_grid": []}, "No fits were performed"),
        ({"param_grid": {"C": [-1]}}, "All the 5 fits failed"),
        ({"param_grid": GRID, "n_jobs": 0}, "n_jobs"),
        ({"param_grid": GRID, "scoring": ["f1", "accuracy"]}, "refit must be set"),
    ],
)
def test_bad_searches_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        WarmGridSearchCV(qpsvm.SVC(), **options).fit(X, y)


@pytest.mark.parametrize("options", [{"max_iter": 20}, {"kernel": "sigmoid", "gamma": 0.5}])
def test_fits_that_depend_on_their_start_are_started_cold(options):
    arguments = {"estimator": qpsvm.SVC(**options), "param_grid": {"C": [1, 10]}, "n_jobs": 1}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ours = WarmGridSearchCV(**arguments, scoring="roc_auc").fit(X, y)
        assert_same(ours, GridSearchCV(**arguments, scoring="roc_auc").fit(X, y), atol=1e-12)


def test_the_usual_grid_on_real_data(data_dir):
    rows, labels = load_svmlight_file(data_dir / "svmguide1")
    rows = minmax_scale(rows.toarray(), (-1, 1))
    grid = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": [0.125, 2]}
    ours = WarmGridSearchCV(qpsvm.SVC(), grid).fit(rows, labels).cv_results_
    theirs = GridSearchCV(svm.SVC(), grid).fit(rows, labels).cv_results_
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.002)
