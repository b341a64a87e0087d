"""The heat map and the progress bar."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qpsvm

X, y = load_iris(return_X_y=True)


def test_the_heat_map_shows_the_best_score_of_each_cell():
    grid = {
        "svc__C": [10, 0.01, 1],
        "svc__gamma": ["scale", 0.01],
        "standardscaler__with_std": [True, False],
    }
    pipeline = make_pipeline(StandardScaler(), qpsvm.SVC())
    search = qpsvm.WarmGridSearchCV(pipeline, [grid, {"svc__kernel": ["linear"]}], cv=2).fit(X, y)
    ax = Figure().subplots()
    assert search.plot_heat_map(ax=ax) is ax
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.01", "scale"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.01", "1", "10"]
    best = search.cv_results_["mean_test_score"][:12].reshape(2, 3, 2).max(axis=0)
    np.testing.assert_array_equal(ax.images[0].get_array(), best[[1, 2, 0], ::-1])
    with pytest.raises(ValueError, match="No candidate sets both"):
        search.plot_heat_map("kernel", ax=ax)


def test_the_heat_map_names_what_it_can_draw():
    grid, scoring = {"C": [1], "gamma": [1]}, {"a": "accuracy", r"$\b{$": "f1_macro"}
    search = qpsvm.WarmGridSearchCV(qpsvm.SVC(), grid, cv=2, scoring=scoring, refit=False)
    with pytest.raises(NotFittedError):
        search.plot_heat_map()
    with pytest.raises(ValueError, match=r"metric must be one of \['a'"):
        search.fit(X, y).plot_heat_map()
    with pytest.raises(ValueError, match=r"'nu' must name exactly one of .*'gamma'"):
        search.plot_heat_map(y="nu", metric="a")
    search.plot_heat_map(metric=r"$\b{$", ax=Figure().subplots()).figure.draw_without_rendering()


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_bar_counts_fits_on_standard_error(capsys, verbose):
    qpsvm.WarmGridSearchCV(qpsvm.SVC(), {"C": [1, 2, 3]}, cv=2, verbose=verbose).fit(X, y)
    output = capsys.readouterr()
    assert output.out == ""
    assert ("6/6" in output.err) == bool(verbose)
