"""The cost model: seconds on one core, for choosing between ways to do the same work.

Choices follow this model and never the clock, so the same input gives the same answer. Only the
ratios matter. They were fitted on AMD Zen 3.
"""

STREAM = 1e-10
"""For each byte of a matrix that is read in order."""
GATHER = 2e-9
"""For each entry of a matrix that is read out of order."""
STORED_VALUE = 6e-10
"""For each use of a value in a whole stored kernel matrix, with its share of the storing."""
NUMPY = 1e-9
"""For each entry that a few NumPy operations pass over."""
PYTHON_KERNEL = 2e-8
"""For each value of a kernel that has no compiled loop."""
PROBLEM = 5e-4
"""What Python spends on declaring and certifying any problem, holding the GIL."""
WORKING_SET = 1e-3
"""What Python spends on each working set."""
WAKE_THREAD = 1e-4
"""The least work for which it pays to wake a thread."""
START_WORKERS = 0.03
"""The least work for which it pays to start joblib's workers."""
LONGEST_CALL = 0.05
"""The most work for one compiled call. Python answers Ctrl-C only between calls."""


def kernel_value(terms: float, sparse: bool) -> float:
    """One float32 value of a built-in kernel whose dot product has this many terms."""
    return 3e-10 + terms * (4e-11 if sparse else 2.2e-11)


def pair_step(working_set: int = 512, itemsize: int = 4) -> float:
    """One SMO step, which scans two rows of the working set's block of K."""
    return 8e-8 + 1.5 * STREAM * itemsize * working_set


def smo(constraints: int, per_value: float, steps_each: float = 2.5) -> float:
    """A whole solve: half of the kernel matrix, and some pair steps for each constraint."""
    return constraints * (constraints * per_value / 2 + steps_each * pair_step())


def homotopy(working_set: int, free: int, breakpoints: float, per_value: float) -> float:
    """The working set's float64 block of K, the free set's factor, and the pivots."""
    setup = working_set**2 * (5 * STREAM + 2 * per_value) + STREAM * free**3
    pivot = GATHER * working_set + 1.5 * STREAM * free * (working_set + 2 * free)
    return setup + breakpoints * pivot


def newton_step_on_kernel(free: int) -> float:
    """One Newton step that gathers and factors the free constraints' block of K."""
    return 3e-4 + 1e-8 * free**2 + free**3 / 3 / 4e10


def newton_step_on_features(constraints: int, free: int, features: int, stored: float) -> float:
    """One Newton step in feature space, on rows with `stored` non-zeros each."""
    passes = constraints * (3e-8 + NUMPY * stored)
    return 3e-4 + passes + (features**3 / 3 + free * features**2) / 3e10
