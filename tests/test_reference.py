"""The public names are documented, the API reference builds, and imports have no cycle."""

import warnings
from graphlib import TopologicalSorter

import grimp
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


def test_no_file_imports_itself_through_others():
    graph = grimp.build_graph("qpsvm", cache_dir=None)  # Imports for type checkers count too.
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)  # Or CycleError.
