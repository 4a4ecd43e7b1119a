import os
from pathlib import Path

import pytest
from hypothesis import settings

import cl_ray  # noqa: F401 - sets how threads wait, before any test imports torch

pytest_plugins = ["tests.s3", "tests.stores"]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Tracing takes seconds for each network, so only the tests that are about it ask for a compiled back end.
os.environ["CL_RAY_BACKEND"] = "torch"
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share servers and stores, so they run in one process, in their order."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CL_RAY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real():
    """The folder that holds data/, weights/ and schemas/."""
    if not os.environ.get("CL_RAY_TEST_DATA"):
        pytest.skip("CL_RAY_TEST_DATA is not set")
    return Path(os.environ["CL_RAY_TEST_DATA"])
