"""Ids, dates, footers and far-off columns must not spoil a model under default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import qpsvm

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(24, 2)).round(3), columns=["a", "b"])
TABLE["kind"] = np.repeat(["good", "poor"], 12)


@pytest.fixture
def read(tmp_path):
    def write_and_read(table, footer="", **options):
        (tmp_path / "t.csv").write_text(table.to_csv(index=False, lineterminator="\n") + footer)
        return qpsvm.read_data(tmp_path / "t.csv", **options)

    return write_and_read


def with_column(name, values):
    table = TABLE.copy()
    table.insert(1, name, values)
    return table


@pytest.mark.parametrize("name", ["id", "Sample ID", "sample_id", "PassengerId"])
def test_an_id_anywhere_cannot_leak_the_sorted_labels(read, name):
    table = with_column(name, range(1001, 1025))
    assert read(table).columns == ["a", "b"]
    assert name in read(table, keep=name).columns


@pytest.mark.parametrize("name", ["paid", "ACID", "NO", "index"])
def test_other_distinct_integers_are_features(read, name):
    assert name in read(with_column(name, range(1001, 1025))).columns


def test_an_id_is_the_target_only_on_request(read):
    table = TABLE.assign(id=range(24))
    with pytest.raises(qpsvm.DataError, match="only numbers the rows"):
        read(table)
    assert read(table, target="kind").columns == ["a", "b"]
    assert read(table, target="id").target.tolist() == list(range(24))


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%Y-%m-%d %H:%M:%S"])
def test_dates_are_not_categories(read, style):
    table = with_column("day", pd.date_range("2024-01-01", periods=12).repeat(2).strftime(style))
    assert read(table).layout.dropped == {"day": "dates"}
    assert "day" in read(table, text="day").columns


@pytest.mark.parametrize(
    "footer",
    [
        "\nSource: a survey\nCollected in May\n",
        f"{TABLE.a.mean():.2f},{TABLE.b.mean():.2f},Average\n",
        "Total,3,\n,,\nSource: a survey,,\n",
    ],
)
def test_a_footer_is_not_data(read, footer):
    data = read(TABLE, footer)
    assert data.features.to_numpy().tolist() == TABLE[["a", "b"]].to_numpy().tolist()
    assert data.layout.labels == ["good", "poor"] and "skipped" in data.notes[0]


def test_a_last_row_that_may_be_data_is_never_skipped(read):
    assert read(TABLE, "1.5,-2.5,average\n").n_rows == 25
    with pytest.raises(qpsvm.DataError, match="row 26"):
        read(TABLE, "oops\n")


def test_an_old_workbook_is_named(tmp_path):
    (tmp_path / "old.xls").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600))
    with pytest.raises(qpsvm.DataError, match=r"old \.xls workbook"):
        qpsvm.read_data(tmp_path / "old.xls")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_year_among_indicator_columns_still_counts(form, tmp_path):
    rng = np.random.default_rng(1)
    X = np.column_stack((rng.random((200, 20)) < 0.1, rng.integers(2000, 2021, 200)))
    y = (X[:, -1] > 2010).astype(int)
    model = qpsvm.FilePipeline([("prepare", qpsvm.Preprocessor()), ("svm", qpsvm.SVC())])
    assert model.fit(form(X[:150]), y[:150]).score(form(X[150:]), y[150:]) > 0.9

    X[0, -1] = 0  # An absent value is shifted like any other.
    expected = np.column_stack((X[:, :-1], (X[:, -1] - 2010) / 10))
    qpsvm.export_libsvm(model, tmp_path / "m")
    for prepare in (model[0], qpsvm.load(tmp_path / "m")[0]):
        np.testing.assert_allclose(prepare.transform(form(X)).toarray(), expected, atol=1e-12)


def test_a_data_frame_gets_no_category_for_each_number_or_date():
    table = TABLE.astype({"a": object})
    assert qpsvm.Preprocessor().fit_transform(table).shape == (24, 4)
    with pytest.raises(qpsvm.DataError, match="'day': dates"):
        qpsvm.Preprocessor().fit(table.assign(day=pd.date_range("2024-01-01", periods=24)))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        (word, "cp1252")
        for word in ("ração", "Größe", "opções", "süß", "créé", "compañía", "añádelo")
    ]
    + [(word, "cp1251") for word in ("хорошо", "да")],
)
def test_labels_keep_their_accents(tmp_path, word, encoding):
    (tmp_path / "t.csv").write_bytes((f"1.5,2.5,{word}\n2.5,3,x\n" * 20).encode(encoding))
    assert word in qpsvm.read_data(tmp_path / "t.csv").layout.labels
