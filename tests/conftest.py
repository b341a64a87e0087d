"""Fixtures shared by all tests."""

import os
import signal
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
