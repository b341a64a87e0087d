"""WarmGridSearchCV against GridSearchCV on the same estimator: tables, warnings and errors."""

import ast
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import qpsvm
from qpsvm import WarmGridSearchCV
from qpsvm.estimators.path import fit_path

X, y = make_classification(240, 5, n_informative=3, flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(1, 4, 240).astype(float)
SVC, GRID = qpsvm.SVC(tol=1e-8), {"C": [4, 0.5]}


def outcome(search_class, estimator, grid, data, fit, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search = search_class(estimator, grid, **{"cv": 2} | options).fit(*data, **fit)
    return search, {(each.category, *str(each.message).split()[:2]) for each in caught}


def same(estimator=SVC, grid=GRID, data=(X, y), fit=None, **options):
    """Check that both searches give the same table, attributes and kinds of warning."""
    (ours, said), (theirs, expected) = (
        outcome(search_class, estimator, grid, data, fit or {}, options)
        for search_class in (WarmGridSearchCV, GridSearchCV)
    )
    assert said == expected
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, column in theirs.cv_results_.items():
        own = ours.cv_results_[key]
        assert (type(own), np.shape(own)) == (type(column), np.shape(column)), key
        assert getattr(own, "dtype", None) == getattr(column, "dtype", None), key
        if key.startswith("param_"):
            assert own.tolist() == column.tolist()
        elif "_test_" in key or "_train_" in key:
            np.testing.assert_allclose(own, column, atol=1e-5, err_msg=key)
    fitted = {name for name in vars(theirs) if name.endswith("_")}
    assert {name for name in vars(ours) if name.endswith("_")} == fitted
    for name in fitted & {"best_index_", "best_params_", "multimetric_", "n_splits_", "scorer_"}:
        assert repr(getattr(ours, name)) == repr(getattr(theirs, name))
    return ours, theirs


@given(
    seed=st.integers(0, 1000),
    classes=st.integers(2, 4),
    Cs=st.lists(st.sampled_from([-1, 0.3, 1, 3.0, 20]), min_size=1, max_size=4),
    settings=st.sampled_from([{}, {"multiclass": "ovr"}, {"break_ties": True}, {"kernel": "poly"}]),
    scoring=st.sampled_from([None, "f1_macro", ["accuracy", "balanced_accuracy"]]),
    container=st.sampled_from([np.asarray, csr_matrix, coo_array, pd.DataFrame, np.ndarray.tolist]),
    weighted=st.booleans(),
    trains=st.booleans(),
)
def test_any_search_is_a_grid_search(
    seed, classes, Cs, settings, scoring, container, weighted, trains
):
    rows, labels = make_classification(
        420, 5, n_informative=3, n_classes=classes, random_state=seed
    )
    weights = np.random.default_rng(seed).uniform(0.5, 2, 420)
    same(
        qpsvm.SVC(tol=1e-8, **settings), [{"C": Cs}, {"gamma": [0.1]}], (container(rows), labels),
        {"sample_weight": weights} if weighted else {}, scoring=scoring, return_train_score=trains,
        refit="accuracy" if isinstance(scoring, list) else True,
    )  # fmt: skip


@pytest.mark.parametrize("scoring", ["roc_auc_ovo", "neg_log_loss", "top_k_accuracy"])
def test_named_scorers_get_each_models_own_values(scoring):
    rows, labels = make_classification(240, 5, n_informative=3, n_classes=4, random_state=1)
    table = pd.DataFrame(rows, columns=list("abcde"), index=np.arange(240)[::-1])
    svm = qpsvm.SVC(tol=1e-8, probability=True, random_state=0)
    same(svm, data=(table, pd.Series(labels, table.index)), scoring=scoring)


def test_parameter_columns_have_their_types_and_masks():
    grid = [
        {"C": [1, 2], "shrinking": [False], "class_weight": [None, {0: 2, 1: 1}]},
        {"gamma": ["scale", 0.1], "degree": [2]},
        {"coef0": [1, 0.5], "kernel": ["poly", qpsvm.RBF(0.3)]},
    ]
    ours, _ = same(grid=grid)
    assert ours.cv_results_["param_C"].mask.sum() == 6


@pytest.mark.parametrize("score", [np.nan, -np.inf, np.float32(0.5), np.array([0.5])])
def test_ranks_of_equal_and_missing_scores(score):
    grid = {"C": [1, 2, 3, 4]}
    same(grid=grid, scoring=lambda model, *_: score if model.C % 2 else 0.5)
    same(grid=grid, scoring=lambda *_: score)


def test_a_failed_scorer_spares_the_other_metrics():
    def failing(model, Z, labels):
        return 1 / int(model.C)

    same(scoring={"a": "accuracy", "b": failing}, refit="a", error_score=-1)
    same(grid={"C": [-1, 1]}, scoring=lambda *_: {"a": 1, "b": 2}, refit="b")


@pytest.mark.parametrize(
    "split",
    [
        (slice(0, 150), slice(150, None)),
        (np.arange(240) < 150, np.arange(240) >= 150),
        (list(range(150)), tuple(range(-90, 0))),
    ],
)
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_any_index_is_a_split(split, kernel):
    svm, rows = qpsvm.SVC(kernel=kernel, tol=1e-8), X if kernel == "rbf" else X @ X.T
    ours = WarmGridSearchCV(svm, GRID, cv=[split]).fit(rows, y, sample_weight=WEIGHTS)
    theirs = GridSearchCV(svm, GRID, cv=[(np.arange(150), np.arange(150, 240))])
    expected = theirs.fit(rows, y, sample_weight=WEIGHTS).cv_results_["mean_test_score"]
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], expected)


class Centre(BaseEstimator):
    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, X):
        self.centre_ = X.mean() + self.shift
        return self

    def score(self, X):
        return -np.square(X - self.centre_).mean()


def test_an_estimator_that_takes_no_targets():
    ours, _ = same(Centre(), {"shift": [1, 0, -2]}, (X,))
    assert ours.best_estimator_.centre_ == X.mean()


def test_a_pipeline_of_transformers_alone():
    pipeline = Pipeline([("scale", StandardScaler()), ("last", "passthrough")])
    grid = {"scale__with_std": [True, False]}
    same(pipeline, grid, scoring=lambda model, Z, _: model.transform(Z).std())


def test_any_parameter_may_make_the_data_pairwise():
    grid = {"metric": ["precomputed", "euclidean"]}
    same(KNeighborsClassifier(), grid, (euclidean_distances(X), y))


def test_weights_reach_only_the_scorers_that_take_them():
    fit = {"sample_weight": list(WEIGHTS)}
    same(fit=fit, scoring=lambda model, Z, labels: model.score(Z, labels))
    same(fit=fit, scoring=lambda model, Z, labels, sample_weight: sum(sample_weight))
    same(fit=fit, scoring=make_scorer(accuracy_score))


@pytest.mark.parametrize("scoring", ["neg_max_error", ["neg_max_error", "r2"]])
def test_a_metric_that_takes_no_weights(scoring):
    svm = qpsvm.SVR(tol=1e-9)
    ours, theirs = (
        outcome(search_class, svm, GRID, (X, X[:, 0]), {"sample_weight": WEIGHTS}, options)
        for search_class in (WarmGridSearchCV, GridSearchCV)
        for options in [{"scoring": scoring, "refit": False}]
    )
    for key in (key for key in theirs[0].cv_results_ if key.startswith("mean_test")):
        np.testing.assert_allclose(ours[0].cv_results_[key], theirs[0].cv_results_[key], atol=1e-5)
    assert ours[1] == theirs[1] or sklearn.__version__.startswith("1.7.")


def test_fit_callbacks_are_refused():
    with pytest.raises(AttributeError, match="calls no fit callbacks"):
        WarmGridSearchCV(SVC, GRID).set_callbacks(print)


def test_a_search_fits_inside_an_estimator_that_has_callbacks():
    bar = pytest.importorskip("sklearn.callback").ProgressBar(max_propagation_depth=None)
    outer = GridSearchCV(WarmGridSearchCV(SVC, GRID, cv=2), {"cv": [2]}, cv=2, error_score="raise")
    with pytest.warns(UserWarning, match="WarmGridSearchCV does not support callbacks"):
        assert outer.set_callbacks(bar).fit(X, y).best_score_ > 0.6


def test_routing_reaches_threads():
    fit = {"sample_weight": WEIGHTS, "groups": np.arange(240) % 5}
    with sklearn.config_context(enable_metadata_routing=True):
        svm = qpsvm.SVC(tol=1e-8).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        pipeline, grid = make_pipeline(scaler, svm), {"svc__C": [1, 9]}
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        options = {"cv": GroupKFold(2), "scoring": scorer}
        serial, _ = same(pipeline, grid, fit=fit, **options)
        threaded = WarmGridSearchCV(pipeline, grid, n_jobs=2, **options).fit(X, y, **fit)
        assert threaded.best_score_ == serial.best_score_
        same(pipeline, grid, scoring="f1")


class Miscounted(KFold):
    def get_n_splits(self, *_, **__):
        return 9


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"estimator": 3}, ValueError, "'estimator' parameter"),
        ({"param_grid": "C"}, ValueError, "'param_grid' parameter"),
        ({"scoring": "best"}, ValueError, "'scoring' parameter"),
        ({"scoring": 3}, ValueError, "'scoring' parameter"),
        ({"scoring": ["f1", "f1"]}, ValueError, "Duplicate"),
        ({"scoring": lambda *_: "good"}, ValueError, "must return a number"),
        ({"scoring": lambda *_: {"a": 1}}, ValueError, "refit must be set"),
        ({"scoring": lambda *_: 1 / 0, "error_score": "raise"}, ZeroDivisionError, "zero"),
        ({"refit": 3}, ValueError, "'refit' parameter"),
        ({"refit": lambda _: 0.5}, TypeError, "not an integer"),
        ({"refit": lambda _: -1}, IndexError, "out of range"),
        ({"n_jobs": 1.5}, ValueError, "'n_jobs' parameter"),
        ({"verbose": -1}, ValueError, "'verbose' parameter"),
        ({"pre_dispatch": None}, ValueError, "'pre_dispatch' parameter"),
        ({"error_score": "ignore"}, ValueError, "'error_score' parameter"),
        ({"return_train_score": "yes"}, ValueError, "'return_train_score' parameter"),
        ({"cv": "five"}, ValueError, "cv"),
        ({"cv": Miscounted()}, ValueError, "Expected 9 splits, got 5"),
        ({"estimator": qpsvm.SVC(kernel="precomputed")}, ValueError, "square kernel matrix"),
        ({"estimator": qpsvm.SVC(solver="best")}, ValueError, "All the 10 fits failed"),
        ({"estimator": qpsvm.SVC(solver="osqp", warm_start=True)}, ValueError, "obey warm_start"),
    ],
)
def test_both_refuse_the_same_arguments(options, error, message):
    for search_class in GridSearchCV, WarmGridSearchCV:
        with pytest.raises(error, match=message):
            search_class(**{"estimator": SVC, "param_grid": GRID} | options).fit(X, y)


def test_a_path_gives_whole_estimators_and_each_failure():
    sparse = csr_matrix(X)
    failure, *fitted = fit_path(SVC, [-1, 1, 10], sparse, y, WEIGHTS)
    assert "'C' parameter" in str(failure)
    assert not hasattr(SVC, "n_features_in_")
    for svm, C in zip(fitted, [1, 10], strict=True):
        cold = qpsvm.SVC(C=C, tol=1e-8).fit(sparse, y, WEIGHTS)
        assert (svm.get_params(), svm.certificate_.status) == (cold.get_params(), "optimal")
        expected = cold.decision_function(sparse)
        np.testing.assert_allclose(svm.decision_function(sparse), expected, atol=1e-6)


def test_wider_bounds_still_hold_the_optimum_and_callables_get_tight_ones():
    rows, labels = make_classification(1500, 5, flip_y=0.2, random_state=0)
    svm, Cs = qpsvm.SVC(gamma=0.2), [1, 2]
    tight, loose = (list(fit_path(svm, Cs, rows, labels, tight=each)) for each in (True, False))
    for C, one, other in zip(Cs, tight, loose, strict=True):
        optimum = qpsvm.SoftMargin(rows, labels, C=C, kernel=qpsvm.RBF(0.2)).solve().objective
        bounds = other.certificate_
        assert bounds.status == "optimal"
        assert bounds.dual <= optimum <= bounds.primal
        assert bounds.gap > one.certificate_.gap
    options = {"scoring": lambda model, *_: model.certificate_.gap, "cv": [(slice(None),) * 2]}
    gaps = WarmGridSearchCV(svm, {"C": Cs}, **options).fit(rows, labels).cv_results_
    assert gaps["mean_test_score"] == pytest.approx([each.certificate_.gap for each in tight])


def test_the_search_uses_no_private_name():
    for file in (Path(qpsvm.__file__).parent / "estimators" / "search").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn"):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
                assert not any(name.startswith("_") for name in names), file
            elif isinstance(node, ast.Attribute):
                assert node.attr.endswith("__") or not node.attr.startswith("_"), file
