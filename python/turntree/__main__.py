"""The `turntree` command."""

import signal
import sys

from ._turntree import run


def main() -> int:
    # Python's own handler would wait for the command to end. Every commit is safe to interrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
