"""Runs an unmodified program, marking the steps and data waits of PyTorch, Keras and tf.data."""

import argparse
import os
import runpy
import sys

from . import start
from ._hooks import install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m idlescope", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("command", metavar="PROGRAM [ARGUMENT ...]", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("which program?")
    program = options.command[0]
    if not options.is_module and not os.path.exists(program):
        parser.error(f"cannot open {program!r}: no such file")

    sys.argv = options.command
    install()
    start()
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.path.dirname(os.path.realpath(program))
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
