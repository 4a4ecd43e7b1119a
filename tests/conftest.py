import os
from pathlib import Path

import pytest
from hypothesis import settings

import cl_ray  # noqa: F401 - sets how threads wait, before any test imports torch

pytest_plugins = ["tests.s3", "tests.stores"]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real():
    """The folder that holds data/, weights/ and schemas/."""
    if not os.environ.get("CL_RAY_TEST_DATA"):
        pytest.skip("CL_RAY_TEST_DATA is not set")
    return Path(os.environ["CL_RAY_TEST_DATA"])
