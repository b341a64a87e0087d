"""A full disk or Ctrl-C loses nothing."""

import _thread
import contextlib
import os
import signal
import threading

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import qpsvm

X, Y = np.array([[0.0], [2.0], [3.0], [4.0]]), [0, 1, 0, 1]
WRITERS = {
    "model.npz": lambda: (qpsvm.save, qpsvm.SVC().fit(X, Y)),
    "libsvm.model": lambda: (qpsvm.export_libsvm, qpsvm.SVC().fit(X, Y)),
    "lesson.txt": lambda: (qpsvm.Lesson.save, qpsvm.explain(qpsvm.SoftMargin(X, Y))),
    "table.csv": lambda: (qpsvm.Comparison.to_csv, qpsvm.compare(qpsvm.SoftMargin(X, Y), ["smo"])),
}


@pytest.fixture(params=WRITERS)
def overwrite(request, tmp_path):
    """A save over an old file, which afterwards must be whole and alone in its folder."""
    (write, subject), path = WRITERS[request.param](), tmp_path / request.param
    path.write_text("old")
    yield lambda: write(subject, path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_a_full_disk_keeps_the_old_file(overwrite):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            overwrite()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_interrupted_save_keeps_the_old_file(overwrite, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        overwrite()


def test_an_estimator_fits_again_after_an_interrupt():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(40_000, 10)), rng.integers(2, size=40_000)
    with pytest.warns(ConvergenceWarning):  # Compile first: LLVM's callbacks swallow interrupts.
        qpsvm.SVC(max_iter=3000).fit(noise[:6000], labels[:6000])
    model = qpsvm.SVC(C=1000, time_limit=20).fit(noise[:300], labels[:300])
    expected = model.decision_function(noise[:20])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A runner may ignore it.
    timer = threading.Timer(0.3, _thread.interrupt_main)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.fit(noise, labels)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    again = model.fit(noise[:300], labels[:300]).decision_function(noise[:20])
    np.testing.assert_array_equal(again, expected)


def test_ctrl_c_while_compiling_is_held_and_then_raised():
    from numba.extending import overload

    from qpsvm.backend.jit import inlined

    def interrupt():
        pass

    @overload(interrupt)
    def while_typing():
        with contextlib.suppress(KeyboardInterrupt):  # As LLVM's callbacks do.
            signal.raise_signal(signal.SIGINT)
        return lambda: None

    def loop():
        interrupt()

    loop.__module__ = "qpsvm.example"
    with pytest.raises(KeyboardInterrupt):
        inlined(loop).compile(())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
