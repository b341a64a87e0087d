"""Running the command line in this process, in an empty folder."""

import json
import shlex
from typing import NamedTuple

import pytest

from qpsvm.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """run("train a.csv") checks the exit status, and returns what was printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, *paths, status=0):
        result = Result(main([*shlex.split(line), *map(str, paths)]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return command
