"""The exceptions, by the C API's codes."""

import numpy as np


class Error(Exception):
    """Any failure that kernelc reports."""


class ArgumentError(Error, TypeError, ValueError):
    """An option is unknown, or a value's type, shape, place or data is wrong. The message names it."""


class ProgramError(Error):
    """IR, a bundle or a configuration file is invalid."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular."""


class OutOfMemoryError(Error, MemoryError):
    """The device, or the workspace limit, has too little room."""


def of_code(code: int) -> type[Error]:
    return {1: ArgumentError, 2: ProgramError, 3: ArgumentError, 6: OutOfMemoryError}.get(code, Error)
