import json
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import jsonschema
import pytest
import yaml

FOLDER = Path(__file__).parents[2] / "cluster"


def load(name):
    return yaml.safe_load((FOLDER / name).read_text())


def closed(schema):
    """Kubernetes drops a misspelt field in silence, so its schemas allow any."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False} | inner if schema.get("type") == "object" and "properties" in schema else inner
    )


@pytest.mark.parametrize("kind", ["rayjob", "rayservice"])
def test_kuberay_manifests_fit_their_schemas(real, kind):
    schema = json.loads((real / f"schemas/kuberay-{kind}-v1.json").read_text())
    jsonschema.validate(load(f"{kind}.yaml")["spec"], closed(schema["properties"]["spec"]))


@pytest.mark.parametrize(("name", "key"), [("rayjob.yaml", "rayClusterSpec"), ("rayservice.yaml", "rayClusterConfig")])
def test_kuberay_clusters_have_a_token_and_this_ray(name, key):
    cluster = load(name)["spec"][key]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]


def test_the_launchers_config_fits_rays_schema():
    jsonschema.validate(
        load("aws.yaml"), json.loads((resources.files("ray") / "autoscaler/ray-schema.json").read_text())
    )


def test_the_launchers_workers_get_their_gpus_and_its_head_needs_none():
    config = load("aws.yaml")
    assert "--gpus=all" in config["docker"]["worker_run_options"]
    assert "--gpus=all" not in config["docker"]["run_options"]
    assert all("ImageId" in node["node_config"] for node in config["available_node_types"].values())
    assert config["available_node_types"]["head"]["resources"] == {"CPU": 0}


def test_the_rayjob_asks_for_the_gpus_that_have_not_started():
    assert "resources.gpus=1" in load("rayjob.yaml")["spec"]["entrypoint"].split()


def test_the_slurm_script_passes_shellcheck():
    checked = subprocess.run([Path(sys.executable).with_name("shellcheck"), FOLDER / "slurm.sh"], capture_output=True)
    assert checked.returncode == 0, checked.stdout


def test_the_image_copies_what_exists():
    lines = (FOLDER / "Dockerfile").read_text().splitlines()
    copied = [name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]]
    assert "cl_ray" in copied
    assert [name for name in copied if not (FOLDER.parent / name).exists()] == []
