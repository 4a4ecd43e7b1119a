import ast
import pkgutil
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(cl_ray.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("name", [name for name in cl_ray.__all__ if name.islower()])
def test_a_public_call_explains_its_arguments_with_an_example(name):
    assert all(section in getattr(cl_ray, name).__doc__ for section in ("Args:", "Example:"))


@pytest.mark.parametrize(
    "name",
    [
        "cl_ray.config:DataSpec",
        "cl_ray.data:open_dataset",
        "cl_ray.data:check_dataset",
        "cl_ray.data:read_image",
        "cl_ray.data.scenes:write_scenes",
        "cl_ray.serving:build",
    ],
)
def test_the_names_that_the_manual_shows(name):
    assert callable(pkgutil.resolve_name(name))


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout.startswith("cl-ray 0.")
