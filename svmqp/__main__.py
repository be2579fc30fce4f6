"""`python -m svmqp` is the `svmqp` command."""

import sys

from svmqp.cli import main

if __name__ == "__main__":
    sys.exit(main())
