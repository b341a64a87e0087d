"""`python -m qpsvm`."""

import sys

from qpsvm.cli import main

if __name__ == "__main__":
    sys.exit(main())
