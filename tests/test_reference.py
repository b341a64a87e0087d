"""The public names are documented, and the API reference builds from their docstrings."""

import warnings

import pdoc
import pytest

import qpsvm


@pytest.mark.parametrize("name", qpsvm.__all__)
def test_has_its_own_docstring(name):
    docstring = getattr(qpsvm, name).__doc__
    assert docstring
    assert not docstring.startswith(f"{name}(")  # What a dataclass makes up when it has none.


def test_reference_builds_without_warnings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pdoc.render.configure(docformat="google", search=False, show_source=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        pdoc.pdoc("qpsvm", output_directory=tmp_path)
    page = (tmp_path / "qpsvm.html").read_text(encoding="utf-8")
    assert [name for name in qpsvm.__all__ if f'id="{name}"' not in page] == []
