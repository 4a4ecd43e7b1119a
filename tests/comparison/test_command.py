import json
import subprocess
import sys


def test_compare_runs_on_ray_and_leaves_the_store_alone(roads, scenes, tmp_path):
    config = {
        **roads,
        "store": "store",
        "data_root": str(scenes),
        "domains": {n: {"data": n} for n in ("day", "night")},
    }
    (tmp_path / "roads.yaml").write_text(json.dumps(config))
    command = [
        sys.executable,
        "-m",
        "cl_ray",
        "compare",
        "roads.yaml",
        "compare.methods=[joint, replay]",
        "--out",
        "out",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    score = json.loads((tmp_path / "out/report.json").read_text())["tables"]["scores"]["rows"]["joint"]["night"]
    assert "Joint training" in done.stdout and f"{score['mean']:.1f}" in done.stdout
    assert "replay is left out" in done.stderr and not (tmp_path / "store").exists()
