"""Support vector machines as the convex programmes they are: certified, fast and explained.

Declare a `SoftMargin` or another `Problem` to study it, or fit an `SVC` to use one. `compare`
cross-checks the solvers, and `explain` derives the dual on your own numbers.
"""

# These cannot be imported once the main thread has returned, which a lazy import could be.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

import lazy_loader

__version__ = "0.1.0"

# A module is imported when one of its names, listed in __init__.pyi, is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
