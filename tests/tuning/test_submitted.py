"""What `submit` packs for the commands that have a config and an --out."""

from pathlib import Path

from cl_ray.config import load_config
from cl_ray.distributed.submission import CONFIG, Request

CONFIGS = Path(__file__).parents[2] / "configs"


def pack(command, config, overrides, folder):
    given = {"config": str(config), "overrides": overrides, "out": folder / "out"}
    return Request.pack([command, str(config), *overrides], given, folder)


def test_a_sweep_arrives_with_the_same_space(tmp_path):
    overrides = ["tune.space.train.lr=[0.001, 1e-5]", "tune.space.specialist.depth=null"]
    pack("tune", CONFIGS / "tune.yaml", overrides, tmp_path)
    assert load_config(tmp_path / CONFIG, overrides) == load_config(CONFIGS / "tune.yaml", overrides)


def test_a_comparison_needs_no_store_and_all_its_data_is_looked_for(tmp_path):
    overrides = ["data_root=/data", "compare.old_data=/old", "compare.replay.day=/generated"]
    request = pack("compare", CONFIGS / "compare/ambulance.yaml", overrides, tmp_path)
    assert request.written == str(tmp_path / "out")
    assert {"/data/ambulance", "/data/bdd/day", "/old", "/generated"} <= set(request.read)
