"""The `kernelc` command, as a wheel installs it."""

import os
import signal
import sys

from kernelc._paths import sdk_path


def main() -> None:
    # Python ignores it, and a program that it turns into would too.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(sdk_path() / "bin/kernelc", ["kernelc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
