"""A data file, however it was saved, gives its values or a message that names the fault."""

import bz2
import contextlib
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qpsvm.io import limits
from qpsvm.io.limits import DataError
from qpsvm.io.reading import read_data
from qpsvm.io.targets import infer_task

CSV = "colour,size,mass,kind\nred,0.5,-12,good\nblue,1.25,3,bad\nred,2.0,7,good\nblue,3.5,0,bad\n"
VALUES = [["red", 0.5, -12], ["blue", 1.25, 3], ["red", 2, 7], ["blue", 3.5, 0]]
LIBSVM = "+1 1:0.5 3:2\n-1 2:-1.5\n+1\n"
HEADER, BODY = CSV.split("\n", 1)


def numbered(name, start):
    rows = [f"{i},{row}" for i, row in enumerate(BODY.splitlines(), start)]
    return "\n".join([name + HEADER, *rows])


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("table.csv", data)
        archive.writestr("__MACOSX/._table.csv", "junk")
    return packed.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the next sheet"])
    page = book.create_sheet("Melons")
    for row in [["My melons"], [], HEADER.split(",")]:
        page.append([None, *row])
    for row, kind in zip(VALUES, ["good", "bad"] * 2, strict=True):
        page.append([None, *row, kind])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "sample"

    def read(content, *args, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, *args, **options)

    return read


ANY_TEXT = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n  \n\n"),
    "comment": lambda text: "# made in 2020\n" + text,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zip": zipped,
}
TABLES = {name: resave(CSV) for name, resave in ANY_TEXT.items()} | {
    "tabs": CSV.replace(",", "\t"),
    "spaces": CSV.replace(",", "   "),
    "padded": CSV.replace(",", " , "),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": BODY.replace(",", " ").replace(".", ","),
    "trailing separator": CSV.replace("\n", ",\n") + ",,,,\n",
    "title": "Melons of 2020\n\n" + CSV,
    "padded title": "Melons,,,\nExported,2020,,\n,,,\n" + CSV,
    "title with a comma": "Melons, 2020\n" + CSV,
    "years for names": "skin,2019,2020,kind\n" + BODY,
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "no header": BODY,
    "numpy header": "# " + CSV.replace(",", " "),
    "numbered columns": "0,1,2,3\n" + BODY,
    "row numbers": numbered("n,", 1),
    "pandas index": numbered(",", 70),
    "R row names": numbered("", 1),
    "totals": CSV + "Total,7.25,-2,\n",
    "xlsx": workbook(),
}


@pytest.mark.parametrize("form", TABLES)
def test_resaved_table_gives_the_clean_values(read, form):
    data = read(TABLES[form])
    assert data.features.to_numpy().tolist() == VALUES
    assert data.target.tolist() == ["good", "bad", "good", "bad"]


@pytest.mark.parametrize("form", ANY_TEXT)
def test_resaved_libsvm_text_gives_the_clean_values(read, form):
    data = read(ANY_TEXT[form](LIBSVM))
    assert data.features.toarray().tolist() == [[0.5, 0, 2], [0, -1.5, 0], [0, 0, 0]]
    assert data.layout.spell(data.target) == ["+1", "-1", "+1"]


@pytest.mark.parametrize(
    ("encoding", "names", "labels"),
    [
        ("cp1252", "Größe,Qualität", ["grün", "weiß"]),
        ("cp1252", "taille,qualité", ["mûr", "pas mûr"]),
        ("cp1252", "size,kind", ["café", "tea"]),
        ("cp1252", "año,clase", ["sí", "no"]),
        ("gbk", "密度,好瓜", ["是", "否"]),
    ],
)
def test_legacy_encodings(read, encoding, names, labels):
    text = names + "".join(f"\n{i}.5,{labels[i % 2]}" for i in range(12))
    data = read(text.encode(encoding))
    assert data.layout.columns == names.split(",")
    assert data.target[:2].tolist() == labels


def test_accent_far_into_a_file(read):
    assert read("x,y\n" + "0.5,tea\n" * 50_000 + "1.5,café\n").layout.labels == ["café", "tea"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("1.25", ""), "row 3, column 'size': the cell is empty"),
        (CSV.replace("0.5,-12", "?,?"), "row 2, column 'size': '?'"),
        ("Title\n\n" + CSV.replace("1.25", "big"), "row 5, column 'size': 'big' is not a number"),
        (CSV.replace("2.0", "inf"), "row 4, column 'size': 'inf'"),
        ("n/a,n/a,a\n1,2,b\n3,4,a\n", "row 1, column '1'"),
        ("x,y\nNA,a\nNA,b\nNA,a\n1,b\n", "row 2, column 'x'"),
        ('x,z,y\n"1,250",1.5,a\n"2,500",2.5,b\n', "row 2, column 'x': '1,250' is not a plain"),
        ("x;y\n1\xa0250,5;a\n2\xa0100,5;b\n", "row 2, column 'x'"),
        ("x,z,y\n5%,1.5,a\n7%,2.5,b\n", "row 2, column 'x': '5%'"),
        (CSV.replace("3,bad", "3,"), "row 3, column 'kind': the label is empty"),
        (CSV.replace("7,good", "7,Good"), "row 4, column 'kind': 'Good' is nearly 'good'"),
        (CSV.replace("3,bad", "3,bad,9"), "row 3 has more than the table's 4 columns"),
        (CSV + BODY * 80 + "red,1,2,3,bad\n", "row 326 has more"),
        (CSV + BODY * 80 + "red,1,x,bad\n", "row 326, column 'mass'"),
        (CSV + 'red,1,2,"bad\n', "row 6 or one below it opens a quote"),
        (HEADER, "no rows"),
        ("", "is empty"),
        ("1\n2\n3\n", "no feature columns"),
        (gzip.compress(CSV.encode())[:-9], "cut short"),
        (workbook()[:900], "cut short"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not CSV"),
        (LIBSVM + "1 2:1 1:1\n", "line 4: feature index 1 follows 2"),
        (LIBSVM + "\n1 2:nan\n", "line 5: '2:nan'"),
        ("1 1:0,5\n-1 1:1,5\n", "line 1: '1:0,5'"),
        ("cat 1:1\ndog 1:2\n", "line 1: the label 'cat'"),
        ("1 99999999999999999999:1\n", "over the limit"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(DataError, match="sample: ") as caught:
        read(content)
    assert message in str(caught.value)


@pytest.mark.parametrize("top", ["", "\ufeff", 'A "fine\n\n', '"Two\nlines"\n'])
def test_large_file_is_read_like_a_small_one(read, top):
    """Past a megabyte pandas is given the path, not the bytes."""
    text = top + CSV + BODY * 20_000
    data, packed = read(text), read(gzip.compress(text.encode()))
    assert data.features.equals(packed.features)
    assert data.target.tolist() == ["good", "bad"] * 40_002
    row = data.features.index[-1] + 1
    for fault in ["red,1,2,3,bad\n", "red,x,2,bad\n", 'red,1,2,"bad\n']:
        with pytest.raises(DataError, match=f"row {row}"):
            read(text + fault)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CLASSES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 200 if limit == "MAX_BYTES" else 1)
    with pytest.raises(DataError, match="limit"):
        read(gzip.compress((CSV + BODY * 9).encode()))


def test_choosing_columns(read):
    data = read(numbered("n,", 1), "Size", text=["mass"], drop=[2], keep=["n"])
    assert data.columns == ["n", "mass", "kind"]
    assert data.summary()["text_columns"] == ["mass", "kind"]
    assert data.target.tolist() == [0.5, 1.25, 2, 3.5]
    assert read(CSV, False).target is None
    with pytest.raises(DataError, match="has no column 'weight'"):
        read(CSV, "weight")
    with pytest.raises(DataError, match="regression needs numbers"):
        read(CSV, task="regression")


@pytest.mark.parametrize("labels", [["+1", "-1"], ["007", "010"], ["true", "NA"], ["0.50", "1.50"]])
def test_labels_keep_their_spelling(read, labels):
    data = read("x,y\n" + "0.1,{}\n0.2,{}\n".format(*labels) * 150, task="classification")
    assert data.layout.spell(data.target[:2]) == labels


def test_label_first_seen_far_into_a_file_keeps_its_spelling(read):
    data = read("x,y\n" + "0.5,-1\n" * 300 + "  \n\n1.5,+1\n")
    assert (data.n_rows, data.layout.labels) == (301, ["-1", "+1"])


def test_task():
    assert infer_task(["a", "b"]) == infer_task([1.0, -1.0]) == "classification"
    assert infer_task(np.arange(1000) % 100) == "classification"
    assert infer_task([0.5, 1.5] * 9) == infer_task([3, 9, 20, 41]) == "regression"
    assert infer_task(np.random.default_rng(0).poisson(30, 5000)) == "regression"


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=6),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    st.booleans(),
)
def test_written_numbers_come_back(read, rows, marks, header):
    lines = [marks[0].join(f"{x:.17e}".replace(".", marks[1]) for x in row) for row in rows]
    data = read("\n".join([marks[0].join("abc")] * header + lines), False, keep=[1])
    np.testing.assert_allclose(data.features, rows, rtol=1e-14, atol=1e-300)


PIECES = [*'\n\r\t ,;:"#.-01e\0é', "nan", "1e999", "9" * 25, "qid:", "1:1", "Total"]


@settings(max_examples=400)
@given(
    st.sampled_from([CSV, BODY, LIBSVM, TABLES["spaces"], TABLES["decimal commas"], ""]),
    st.lists(
        st.tuples(st.integers(0, 90), st.integers(0, 30), st.sampled_from(PIECES)), max_size=6
    ),
    st.booleans(),
)
def test_damaged_files_give_only_clean_errors(read, text, edits, as_test_file):
    like = read(text).layout if as_test_file and text else None
    for at, cut, piece in edits:
        text = text[:at] + piece + text[at + cut * (cut % 3 == 0) :]
    with contextlib.suppress(DataError):
        data = read(text, like=like)
        assert data.n_rows > 0
        assert data.target is None or len(data.target) == data.n_rows


@pytest.mark.parametrize(
    ("name", "encoding"), [("°C", "cp1252"), ("año", "cp1252"), ("температура", "cp1251")]
)
def test_a_single_word_shows_the_encoding(tmp_path, name, encoding):
    (tmp_path / "data").write_text(f"a,{name},y\n1.2,3,yes\n2,4,no\n", encoding)
    assert read_data(tmp_path / "data").columns == ["a", name]
