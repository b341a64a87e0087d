"""Classifier and Regressor, against the formulations' own solutions and scikit-learn."""

import pickle
import subprocess
import sys
from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import qpsvm
from qpsvm import RBF, Classifier, Function, Linear, Precomputed, Regressor, declare

rng = np.random.default_rng(0)
X, Z, U = rng.normal(size=(60, 3)), rng.normal(size=(25, 3)), rng.normal(size=(8, 3))
T = X[:, 0] + X[:, 1] ** 2 / 2 + 0.3 * rng.normal(size=60)
THREE = np.digitize(T, np.quantile(T, [0.33, 0.66]))
TWO = (np.median(T) < T).astype(int)
SIGNS = 2.0 * TWO - 1
WHOLE = rng.integers(0, 4, 60)
K = RBF(0.5)
close = partial(assert_allclose, atol=1e-5)


def hinges(f, X, y):
    return cp.pos(1 - cp.multiply(y, f(X)))


def hinge(X, y, kernel=None, C=1.0, sample_weight=None):
    f = Function(kernel)
    return declare(cp.Minimize(f.squared_norm / 2 + C * sample_weight @ hinges(f, X, y)))


def huber(X, y, kernel=None, C=1.0, delta=0.5):
    f = Function(kernel)
    return declare(cp.Minimize(f.squared_norm / 2 + C * cp.sum(cp.huber(hinges(f, X, y), delta))))


def logistic(X, y, kernel=None, C=1.0):
    f = Function(kernel)
    loss = cp.logistic(-cp.multiply(y, f(X)))
    return declare(cp.Minimize(f.squared_norm / 2 + C * cp.sum(loss)))


def fair(X, y, z, kernel=None):
    f = Function(kernel)
    objective = cp.Minimize(f.squared_norm / 2 + cp.sum(hinges(f, X, y)))
    return declare(objective, [cp.abs((z - z.mean()) @ f(X)) <= 0.01])


def universum(X, y, kernel=None, others=U):
    f, order = Function(kernel), np.argsort(y, kind="stable")
    loss = cp.sum(cp.abs(f(others))) + cp.sum(hinges(f, X[order], y[order]))
    return declare(cp.Minimize(f.squared_norm / 2 + loss))


def elastic(X, y, kernel=None):
    f = Function(kernel)
    return declare(cp.Minimize(cp.sum(hinges(f, X, y)) + f.squared_norm + 3 * cp.norm1(f.w)))


def own_kernel(X, y, kernel=None):
    return huber(X, y, RBF(0.2) + Linear())


def first_half(X, y, kernel=None):
    return qpsvm.NuMargin(X[::2], y[::2], kernel=kernel)


def crammer_singer(X, y, kernel=None):
    Y = np.eye(y.max() + 1)[y]
    f = Function(kernel, intercept=False, outputs=Y.shape[1])
    loss = cp.max(f(X) + 1 - Y, axis=1) - cp.sum(cp.multiply(Y, f(X)), axis=1)
    return declare(cp.Minimize(f.squared_norm / 2 + cp.sum(loss)))


def ridge(X, y, kernel=None, alpha=1.0):
    f = Function(kernel, intercept=False, outputs=y.shape[1] if y.ndim == 2 else None)
    return declare(cp.Minimize(alpha * f.squared_norm + cp.sum_squares(y - f(X))))


def pairwise(formulation, kernel, y=THREE, **arrays):
    """Each pair's f at Z, from the formulation alone."""
    columns = []
    for i, j in combinations(range(3), 2):
        rows = np.r_[np.flatnonzero(y == i), np.flatnonzero(y == j)]
        cut = {name: values[rows] for name, values in arrays.items()}
        problem = formulation(X[rows], np.where(y[rows] == i, 1.0, -1.0), kernel=kernel, **cut)
        columns.append(problem.solve().decision_function(Z))
    return np.column_stack(columns)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        Classifier(qpsvm.SoftMargin, RBF(0.5)),
        Classifier(huber),
        Regressor(qpsvm.EpsilonRegression),
        Regressor(ridge),
    ],
    ids=["SoftMargin", "huber", "EpsilonRegression", "ridge"],
)
def test_check_estimator(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("formulation", [qpsvm.SoftMargin, hinge])
def test_weighted_hinge_loss_is_scikit_learns_svc(formulation):
    options = {"C": 3.0, "class_weight": {0: 2.5}, "decision_function_shape": "ovo"}
    weights = WHOLE + 0.5
    ours = Classifier(formulation, K, **options).fit(X, THREE, weights)
    theirs = svm.SVC(gamma=0.5, tol=1e-9, **options).fit(X, THREE, weights)
    close(ours.decision_function(Z), theirs.decision_function(Z))
    close(ours.dual_coef_, theirs.dual_coef_, atol=1e-4)
    assert_array_equal(ours.support_, theirs.support_)
    assert [part.status for part in ours.certificate_.parts] == ["optimal"] * 3


def test_built_in_variants_match_their_estimators():
    for ours, theirs, y in [
        (Classifier(qpsvm.NuMargin, K, nu=0.3), svm.NuSVC(nu=0.3), THREE),
        (Classifier(qpsvm.HardMargin, K), qpsvm.SVC(C=np.inf), TWO),
        (Classifier(qpsvm.SoftMargin, K, multiclass="ovr"), qpsvm.SVC(multiclass="ovr"), THREE),
        (Regressor(qpsvm.EpsilonRegression, K, epsilon=0.3), svm.SVR(epsilon=0.3), T),
    ]:
        method = "predict" if y is T else "decision_function"
        theirs.set_params(gamma=0.5, tol=1e-9).fit(X, y)
        close(getattr(ours.fit(X, y), method)(Z), getattr(theirs, method)(Z), atol=1e-4)
        assert qpsvm.certify(ours, X, y).status == "optimal"
    with pytest.raises(qpsvm.UnsupportedError, match="certificate_"):
        qpsvm.certify(Classifier(huber).fit(X, TWO), X, TWO)


@pytest.mark.parametrize(
    ("formulation", "kernel"),
    [(universum, K), (universum, None), (elastic, None), (own_kernel, None), (first_half, K)],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_predicts_as_the_solutions_do(formulation, kernel, container):
    model = Classifier(formulation, kernel, decision_function_shape="ovo").fit(container(X), THREE)
    close(model.decision_function(container(Z)), pairwise(formulation, kernel))
    is_row = model.support_ >= 0
    vectors = sparse.csr_array(model.support_vectors_).toarray()
    assert_array_equal(vectors[is_row], X[model.support_[is_row]])
    assert is_row.all() == (formulation is not universum)
    assert model.beta_.shape == (3, 60)


def test_the_conic_route():
    model = Classifier(logistic, C=2.0).fit(X, TWO)
    close(model.coef_, LogisticRegression(C=2.0, tol=1e-10).fit(X, TWO).coef_, atol=1e-3)
    assert model.certificate_.status == "optimal"
    model = Classifier(logistic, K, decision_function_shape="ovo", time_limit=60).fit(X, THREE)
    close(model.decision_function(Z), pairwise(logistic, K), atol=1e-3)


@pytest.mark.parametrize("formulation", [huber, logistic])
def test_an_unfinished_fit_warns(formulation):
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        model = Classifier(formulation, K, max_iter=2).fit(X, TWO)
    assert (model.certificate_.status, caught[0].filename) == ("inaccurate", __file__)


@pytest.mark.parametrize("kernel", [None, K])
def test_joint_predicts_the_largest_output(kernel):
    names = np.array(["a", "b", "c"])
    model = Classifier(crammer_singer, kernel, multiclass="joint").fit(X, names[THREE])
    values = crammer_singer(X, THREE, kernel).solve().decision_function(Z)
    close(model.decision_function(Z), values)
    assert_array_equal(model.predict(Z), names[values.argmax(axis=1)])
    kept = THREE != 1
    two = crammer_singer(X[kept], THREE[kept] // 2, kernel).solve().decision_function(Z)
    close(model.fit(X[kept], THREE[kept]).decision_function(Z), two[:, 1] - two[:, 0])
    assert_array_equal(model.fit(X, THREE, kept).predict(Z), 2 * two.argmax(axis=1))
    assert set(model.fit(X, THREE, ~kept).predict(Z)) == {1}


def test_several_outputs_and_repeated_rows_are_kernel_ridge():
    Y = np.column_stack([T, X[:, 2]])
    expected = KernelRidge(alpha=0.3, kernel="rbf", gamma=0.5).fit(X, Y, WHOLE).predict(Z)
    close(Regressor(ridge, K, alpha=0.3).fit(X, Y, WHOLE).predict(Z), expected)
    model = Regressor(ridge, Precomputed(), alpha=0.3).fit(K(X), Y, WHOLE)
    close(model.predict(K(Z, X)), expected)


def test_whole_class_weights_repeat_rows():
    rows = np.arange(60).repeat(1 + 2 * TWO)
    expected = huber(X[rows], SIGNS[rows], K).solve().decision_function(Z)
    close(
        clone(Classifier(huber, K, class_weight={1: 3})).fit(X, TWO).decision_function(Z), expected
    )


def test_rows_of_any_kind():
    words = ["".join(each) for each in rng.choice(list("abc"), (30, 6))]
    y = np.array([1.0 if word.count("a") > 2 else -1.0 for word in words])

    def letters(A, B):
        return [[sum(a.count(c) * b.count(c) for c in "abc") for b in B] for a in A]

    for formulation in huber, lambda X, y, kernel: huber(X[::-1], y[::-1], kernel):
        expected = huber(words, y, letters).solve().decision_function(words)
        close(Classifier(formulation, letters).fit(words, y).decision_function(words), expected)


def test_further_arrays_follow_pairs_and_folds():
    z, model = X[:, 0], Classifier(fair, K, decision_function_shape="ovo")
    close(model.fit(X, THREE, z=z).decision_function(Z), pairwise(fair, K, z=z))
    train, test = np.arange(40), np.arange(40, 60)
    predicted = fair(X[train], SIGNS[train], z[train], K).solve().decision_function(X[test]) > 0
    pipeline = make_pipeline("passthrough", model)
    for routing, name in (False, "classifier__z"), (True, "z"):
        with sklearn.config_context(enable_metadata_routing=routing):
            search = qpsvm.WarmGridSearchCV(pipeline, {}, cv=[(train, test)], error_score="raise")
            assert search.fit(X, TWO, **{name: z}).best_score_ == (predicted == TWO[test]).mean()


def test_settings_are_parameters():
    model = Classifier(huber, RBF(0.5) + 2.0 * RBF(1.0), C=10)
    assert (model.C, model.delta, model.get_params()["kernel__second__kernel__gamma"]) == (
        10,
        0.5,
        1,
    )
    assert "delta=0.5" in repr(model)
    other = clone(model).set_params(kernel__second__kernel__gamma=3, delta=2)
    other.C = 4
    assert (other.kernel, other.settings()) == (RBF(0.5) + 2.0 * RBF(3), {"C": 4, "delta": 2})
    assert (model.kernel, model.C) == (RBF(0.5) + 2.0 * RBF(1.0), 10)
    assert clone(model).set_params(formulation=qpsvm.SoftMargin).fit(X, TWO).loss == "hinge"
    assert Classifier(partial(huber, kernel=K)).set_params(kernel__gamma=2).kernel == RBF(2)
    with pytest.raises(ValueError, match=r"no setting 'nu'. It takes C, delta"):
        model.set_params(C=1, nu=0.5)
    assert model.C == 10
    with pytest.raises(ValueError, match="which has kernel__gamma"):
        Classifier(huber, K).set_params(kernel__degree=2)


def test_a_shared_name_must_be_told_apart():
    def loose(X, y, kernel=None, tol=0.5):
        return huber(X, y, kernel, delta=tol)

    with pytest.raises(ValueError, match="formulation__tol"):
        clone(Classifier(loose, tol=0.1)).fit(X, TWO)
    model = clone(Classifier(loose, formulation__tol=0.1)).fit(X, TWO)
    close(model.coef_[0], huber(X, SIGNS, delta=0.1).solve().w)
    assert model.tol == 1e-3


@pytest.mark.parametrize("search", [GridSearchCV, qpsvm.WarmGridSearchCV])
def test_searches(search):
    grid = {"C": [0.1, 10], "delta": [0.1], "kernel__gamma": [0.01, 1]}
    pipeline = make_pipeline(StandardScaler(), Classifier(huber, K))
    named = {f"classifier__{name}": values for name, values in grid.items()}
    found = search(pipeline, named, cv=2, error_score="raise").fit(X, TWO).cv_results_
    models = [Classifier(huber, RBF(g), C=C, delta=0.1) for C in (0.1, 10) for g in (0.01, 1)]
    scores = [cross_val_score(make_pipeline(StandardScaler(), m), X, TWO, cv=2) for m in models]
    assert_allclose(found["mean_test_score"], np.mean(scores, axis=1))
    plain, matrix = (
        search(Classifier(huber, kernel), {"C": [0.1, 10]}, cv=2).fit(data, THREE)
        for kernel, data in [(K, X), (Precomputed(), K(X))]
    )
    assert_allclose(matrix.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Classifier(huber, c=1), {}, "no setting 'c'. It takes C, delta"),
        (Classifier(huber), {"z": T}, "no setting 'z'"),
        (Classifier(fair), {}, "fair needs z"),
        (Classifier(fair), {"z": T[1:]}, "one entry for each"),
        (Classifier(fair, z=T), {"z": T}, "Give it once"),
        (Classifier(huber), {"sample_weight": WHOLE + 0.5}, "whole numbers"),
        (Classifier(huber, class_weight={0: 0.5}), {}, "whole numbers"),
        (Classifier(huber), {"sample_weight": 1e9}, "repeating rows"),
        (Classifier(huber, "rbf"), {}, r"qpsvm.RBF\(0.5\)"),
        (Classifier(lambda X, y: huber(X, y), K), {}, "takes no kernel"),
        (Classifier(qpsvm.OneClass), {}, "does not take X and y"),
        (Classifier("huber"), {}, "does not take X and y"),
        (Classifier(lambda X, y: None), {}, "must return a problem"),
        (Classifier(lambda X, y: huber(X[:, :2], y)), {}, "takes 2 columns, and X has 3"),
        (Classifier(lambda X, y: huber(K(X), y, Precomputed())), {}, "unknown at new rows"),
        (Classifier(lambda X, y: huber(X, y, RBF(X.var()))), {}, "a model has one"),
        (Classifier(huber, multiclass="joint"), {}, "outputs=3"),
        (Classifier(lambda X, y: crammer_singer(X, (y > 0) * 1)), {}, "multiclass='joint'"),
        (Regressor(qpsvm.SoftMargin), {}, "use qpsvm.Classifier"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, THREE, **arguments)


def test_a_reordered_precomputed_matrix_is_refused():
    model = Classifier(lambda X, y, kernel: huber(X[::-1, ::-1], y[::-1], kernel), Precomputed())
    with pytest.raises(qpsvm.UnsupportedError, match="not on the precomputed matrix"):
        model.fit(K(X), TWO)


SCRIPT = """
import sys
import numpy as np
import qpsvm
from qpsvm.cli import main

Z = np.loadtxt("new.csv", delimiter=",")
for name in "pairs", "joint", "outputs", "linear":
    qpsvm.save(qpsvm.load(f"{name}.npz"), "again.npz")
    model = qpsvm.load("again.npz")
    np.save(name, getattr(model, "decision_function", model.predict)(Z))
qpsvm.Classifier(qpsvm.SoftMargin).fit(Z, Z[:, 0] > 0)
qpsvm.Regressor(qpsvm.EpsilonRegression).fit(Z, Z[:, 0])
assert "cvxpy" not in sys.modules
sys.argv = ["qpsvm", "predict", "outputs.npz", "new.csv", "-o", "out.csv"]
main()
"""


def test_a_saved_model_predicts_without_the_formulation(tmp_path):
    models = {
        "pairs": Classifier(universum, K).fit(X, THREE),
        "joint": Classifier(crammer_singer, K, multiclass="joint").fit(X, THREE),
        "outputs": Regressor(ridge, K).fit(X, X[:, :2]),
        "linear": make_pipeline(StandardScaler(), Classifier(elastic)).fit(X, TWO),
    }
    for name, model in models.items():
        qpsvm.save(model, tmp_path / f"{name}.npz")
    np.savetxt(tmp_path / "new.csv", Z, delimiter=",")
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)
    for name, model in models.items():
        values = getattr(model, "decision_function", model.predict)(Z)
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), values)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Z), model.predict(Z))
    written = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    close(written, models["outputs"].predict(Z))


def test_a_loaded_model_keeps_its_settings_and_says_what_is_missing(tmp_path):
    def anything(X, y, kernel=None, sets=(), loss=cp.pos, C=2.0):
        return huber(X, y, kernel, C)

    model, path = Classifier(anything, K, sets=[U, Z]).fit(X, THREE), tmp_path / "model.npz"
    qpsvm.save(model, path)
    loaded = qpsvm.load(path)
    assert (loaded.C, loaded.kernel, loaded.certificate_) == (2.0, K, model.certificate_)
    assert_array_equal(np.vstack(loaded.sets), np.vstack([U, Z]))
    with pytest.raises(ValueError, match="does not hold its formulation, anything"):
        loaded.fit(X, TWO)
    with pytest.raises(ValueError, match="does not hold its loss, pos"):
        loaded.set_params(formulation=anything).fit(X, TWO)
    assert_array_equal(loaded.predict(Z), model.predict(Z))
    close(loaded.set_params(loss=cp.pos).fit(X, THREE).dual_coef_, model.dual_coef_)
    qpsvm.save(Classifier(qpsvm.NuMargin, nu=0.6).fit(X, TWO), path)
    assert qpsvm.load(path).fit(X, TWO).formulation is qpsvm.NuMargin


def test_only_these_estimators_write_version_2(tmp_path):
    for version, model in enumerate([qpsvm.SVC(), Classifier(qpsvm.SoftMargin)], start=1):
        qpsvm.save(model.fit(X, TWO), tmp_path / "model.npz")
        with np.load(tmp_path / "model.npz") as arrays:
            assert arrays["qpsvm"].tobytes().startswith(b'{"version": %d,' % version)


def test_export_to_libsvm(tmp_path):
    for model, y in [
        (Classifier(universum, K), THREE),
        (Classifier(universum, K), TWO),
        (Classifier(elastic), THREE),
        (Classifier(logistic), THREE),
        (Classifier(crammer_singer, K, multiclass="joint"), TWO),
        (Regressor(ridge, K), T),
    ]:
        qpsvm.export_libsvm(model.fit(X, y), tmp_path / "model")
        close(qpsvm.load(tmp_path / "model").predict(Z), model.predict(Z))
    with pytest.raises(qpsvm.ModelFileError, match="several outputs"):
        qpsvm.export_libsvm(Regressor(ridge).fit(X, X), tmp_path / "model")
