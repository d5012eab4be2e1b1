"""A pytest plugin that lets the acceptance runs share the build's cache of compiled kernels.

Each run and each of its workers would otherwise compile the same kernels again. The tests of the cache itself make
their own folders.
"""

import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    folder = yield
    if fixturedef.argname == "jit_cache":
        folder.rmdir()
        folder.symlink_to(os.environ["KERNELC_CACHE_DIR"])
    return folder
