"""Models saved by released versions, in one folder a commit under QPSVM_RELEASED."""

import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import qpsvm

FOLDER = os.environ.get("QPSVM_RELEASED")
FILES = [
    path
    for path in (sorted(Path(FOLDER).glob("*/*")) if FOLDER else [])
    if path.suffix in (".npz", ".joblib") and path.name != "expected.npz"
]
pytestmark = pytest.mark.skipif(
    not (FOLDER and Path(FOLDER).is_dir()), reason="set QPSVM_RELEASED to a folder of saved models"
)


def test_every_recorded_model_has_both_files():
    records = list(Path(FOLDER).glob("*/expected.npz"))
    assert records
    for record in records:
        with np.load(record) as expected:
            names = {f"{name}{suffix}" for name in expected for suffix in (".npz", ".joblib")}
        assert names == {path.name for path in FILES if path.parent == record.parent}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_model_gives_its_recorded_values(path, tmp_path):
    model = qpsvm.load(path) if path.suffix == ".npz" else joblib.load(path)
    if isinstance(model, qpsvm.FilePipeline):
        rows = model[0].read(path.with_name("table.csv"))
    else:
        rows = np.loadtxt(path.with_name("rows.csv"), delimiter=",")
        rows = sparse.csr_array(rows) if "sparse" in path.stem else rows
    with np.load(path.with_name("expected.npz")) as recorded:
        expected = recorded[path.stem]
    qpsvm.save(model, tmp_path / "again.npz")
    for each in (model, qpsvm.load(tmp_path / "again.npz")):
        values = getattr(each, "decision_function", each.predict)(rows)
        np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "path", [path for path in FILES if path.stem == "command-line"], ids=lambda p: p.name
)
def test_a_released_model_reads_a_data_frame_as_it_reads_the_file(path):
    model = qpsvm.load(path) if path.suffix == ".npz" else joblib.load(path)
    with np.load(path.with_name("expected.npz")) as recorded:
        values = model.decision_function(pd.read_csv(path.with_name("table.csv")))
        np.testing.assert_allclose(values, recorded[path.stem], rtol=1e-9, atol=1e-9)
