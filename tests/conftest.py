"""Fixtures shared by all tests."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets named by QPSVM_DATA; tests that need it skip without it."""
    folder = os.environ.get("QPSVM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set QPSVM_DATA to a folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_raises():
    """A background job starts with Ctrl-C ignored, and the tests that send it would never end."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def interrupted():
    """Runs a script, sends Ctrl-C while it works on after its first line, and returns stderr."""

    def run(script):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
            try:
                child.stdout.readline()
                with pytest.raises(subprocess.TimeoutExpired):
                    child.wait(0.5)
                child.send_signal(signal.SIGINT)
                return child.communicate(timeout=60)[1]
            finally:
                child.kill()

    return run
