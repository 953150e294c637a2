"""The `tymeac` command."""

import logging
import signal
import sys

from ._native import ConfigFile, Engine, run_command
from ._scheduler import Scheduler


def start(config: ConfigFile) -> Engine:
    scheduler = Scheduler._configured(config)
    logging.basicConfig(format="%(name)s: %(message)s")  # unless a handler's module has
    scheduler.start()
    return scheduler._engine


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # No Python code runs to raise for it.
    return run_command(sys.argv[1:], start)


if __name__ == "__main__":
    sys.exit(main())
