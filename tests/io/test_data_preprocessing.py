"""Training and prediction files become matrices whose columns mean the same."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from qpsvm.io.limits import DataError
from qpsvm.io.preprocessing import Preprocessor
from qpsvm.io.reading import read_data

TRAIN = "id,size,grade,mass,y\n1,0.5,A,10,no\n2,1.5,B,30,yes\n3,2.5,7,20,no\n4,1.5,A,10,yes\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "sample"
        path.write_text(text)
        return path

    return write


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize(
    ("text", "labelled"),
    [
        ("id,size,grade,mass,y\n8,0.5,7,30,no\n9,3.5,7,20,no\n", True),
        ("y;MASS;note;grade;size\nno;30;;7;0,5\nno;20;x;7;3,5\n", True),
        ("size,grade,mass\n0.5,7,30\n3.5,7,20\n", False),
        ("size,grade,mass,y\n0.5,7,30,\n3.5,7,20,?\n", False),
        ("8,0.5,7,30,no\n9,3.5,7,20,no\n", True),
        ("8,0.5,7,30\n9,3.5,7,20\n", False),
        ("0.5,7,30\n3.5,7,20\n", False),
    ],
)
def test_prediction_tables(file, text, labelled):
    prepare = Preprocessor().fit(read_data(file(TRAIN)))
    test = prepare.read(file(text))
    assert prepare.transform(test).tolist() == [[-1, 1, 1, 0, 0], [2, 0, 1, 0, 0]]
    assert (test.target is not None) == labelled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,grade\n0.5,A\n", "lacks the column 'mass'"),
        ("0.5,A\n", "has 2 columns"),
        ("size,grade,mass\n0.5,A,heavy\n", "row 2, column 'mass'"),
        ("0.5,A,30,no\n", "could lack either"),
    ],
)
def test_prediction_tables_that_do_not_match(file, text, message):
    prepare = Preprocessor().fit(read_data(file(TRAIN)))
    with pytest.raises(DataError, match=message):
        prepare.read(file(text))


def test_new_category_is_a_trailing_column(file):
    prepare = Preprocessor().fit(read_data(file(TRAIN)))
    test = prepare.read(file("size,grade,mass\n1.5,Z,20\n"))
    assert prepare.transform(test).tolist() == [[0, 0, 0, 0, 0]]
    assert prepare.transform(test, keep_unseen=True).tolist() == [[0, 0, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("train", "test", "row"),
    [
        ("1 0:1 2:1\n", "1 1:5\n", [0, 5, 0]),
        ("1 1:1 3:1\n", "1 0:7 1:5 9000000:2\n", [5, 0, 0, 2, 7]),
        ("1 1:1 3:1\n", "2:5\n", [0, 5, 0]),
        ("1 1:1 3:1\n", "a,b,c\n4,5,6\n", [4, 5, 6]),
        ("a,b,y\n4,5,1\n", "1 2:3\n", [0, 3]),
    ],
)
def test_an_index_is_the_same_column_in_both_files(file, train, test, row):
    prepare = Preprocessor(scale=False).fit(read_data(file(train)))
    assert dense(prepare.transform(prepare.read(file(test)), keep_unseen=True)).tolist() == [row]


@pytest.mark.parametrize("density", [0.2, 0.9])
def test_density_decides_and_the_format_does_not(file, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6)).round(3) * (rng.random((40, 6)) < density)
    X[:, 5] = 0
    table = "".join(",".join(map(str, row)) + ",1\n" for row in X)
    pairs = "".join(
        "1 " + " ".join(f"{j}:{x}" for j, x in enumerate(row, 1) if x) + "\n" for row in X
    )
    first, second = (Preprocessor().fit_transform(read_data(file(text))) for text in (table, pairs))
    assert sparse.issparse(first) == sparse.issparse(second) == (density < 0.5)
    np.testing.assert_array_equal(dense(first), dense(second))
    X = X[:, :5]
    expected = X / abs(X).max(0) if density < 0.5 else MinMaxScaler((-1, 1)).fit_transform(X)
    np.testing.assert_allclose(dense(first), expected, atol=1e-14)


@pytest.mark.parametrize("text", [TRAIN, "1 1:-4\n-1 2:2\n1 5:3\n", "1 1:3 2:1\n-1 1:3 2:5\n"])
def test_saved_state_and_range_file_give_the_same_matrix(file, tmp_path, text):
    data = read_data(file(text))
    prepare = Preprocessor().fit(data)
    expected = dense(prepare.transform(data))
    np.savez(tmp_path / "state.npz", **prepare.to_arrays())
    restored = Preprocessor.from_arrays(np.load(tmp_path / "state.npz", allow_pickle=False))
    np.testing.assert_array_equal(dense(restored.transform(restored.read(file(text)))), expected)

    raw = dense(Preprocessor(scale=False).fit_transform(data))
    scaled = np.zeros_like(raw)
    for index, low, high in np.loadtxt(prepare.range_file().splitlines()[2:]):
        scaled[:, int(index) - 1] = -1 + 2 * (raw[:, int(index) - 1] - low) / (high - low)
    np.testing.assert_allclose(scaled, expected, atol=1e-14)


def test_cross_validation_with_a_category_that_one_fold_lacks(file):
    rows = [f"{'rare' if i == 0 else 'usual'},{i % 2 * 900 + i}.5,{i % 2}" for i in range(20)]
    data = read_data(file("\n".join(["kind,x,y", *rows])))
    model = make_pipeline(Preprocessor(), SVC())
    assert cross_val_score(model, data.features, data.target, error_score="raise").min() == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_contract():
    check_estimator(Preprocessor())


@pytest.mark.parametrize(
    ("train", "test", "C", "gamma", "right"),
    [("svmguide1", "svmguide1.t.gz", 2, 2, 3875), ("svmguide3.gz", "svmguide3.t", 128, 0.125, 36)],
)
def test_published_results_of_the_practical_guide(data_dir, train, test, C, gamma, right):
    data = read_data(data_dir / train)
    prepare = Preprocessor().fit(data)
    model = SVC(C=C, gamma=gamma).fit(prepare.transform(data), data.target)
    new = prepare.read(data_dir / test)
    assert (model.predict(prepare.transform(new)) == new.target).sum() == right


def test_copies_of_the_watermelon_data_agree(data_dir):
    paths = sorted((data_dir / "watermelon").glob("3.0a_zh*"))
    expected = Preprocessor().fit_transform(read_data(data_dir / "watermelon/3.0a_numeric.csv"))
    assert len(paths) == 3
    for path in paths:
        np.testing.assert_array_equal(Preprocessor().fit_transform(read_data(path)), expected)


def test_mostly_zero_rows_of_unit_length_stay_as_they_are():
    X = np.array([[0.6, 0.8, 0, 0], [0, 0, 0.28, 0.96], [0, 0, 0, 0]])
    for rows in (X, sparse.csr_array(X)):
        np.testing.assert_array_equal(Preprocessor().fit_transform(rows).toarray(), X)
        np.testing.assert_array_equal(Preprocessor().fit_transform(2 * rows).toarray(), X > 0)
