"""Ray's real autoscaler on loopback. Its provider starts each "machine" as a few local processes."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from cl_ray.distributed.runtime import private_home
from cl_ray.distributed.watchdog import end_those_at
from tests.cluster.access import Cluster, isolated, until
from tests.cluster.nodes import free_port

HEAD_ID = "f" * 51 + "0" * 5
"""The id that the provider expects."""
STORE_BYTES = 100_000_000
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"


@contextmanager
def autoscaling(version, worker, most, idle_minutes=10):
    """A head without CPUs, which starts up to `most` nodes with the resources `worker`.

    Not `ray.cluster_utils.AutoscalingCluster`, which runs `ray stop` and so ends every Ray on the machine.
    """
    with isolated() as (users, nodes), private_home() as home:
        folder, port = Path(users["RAY_TMPDIR"]), free_port()
        (folder / "cluster.json").write_text(json.dumps(_config(version, port, worker, most, idle_minutes)))
        nodes |= home | {"AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_FAKE_CLUSTER": "1"}
        nodes["RAY_enable_autoscaler_v2"] = str(int(version == 2))
        if version == 2:
            nodes |= {"RAY_CLOUD_INSTANCE_ID": HEAD_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID}
        options = {
            "port": port,
            "ray-client-server-port": free_port(),
            "dashboard-agent-listen-port": 0,
            "include-dashboard": False,
            "num-cpus": 0,
            "num-gpus": 0,
            "object-store-memory": STORE_BYTES,
            "autoscaling-config": folder / "cluster.json",
        }
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        command += [f"--{name}={value}" for name, value in options.items()]
        with (log := folder / "head.log").open("w") as output:
            head = subprocess.Popen(command, env=nodes, stdout=output, stderr=output)
        try:
            until(lambda: "--block" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield Cluster(f"127.0.0.1:{port}", users)
        finally:
            head.kill()
            head.wait()
            until(lambda: not end_those_at(home["HOME"]))


def _config(version, port, worker, most, idle_minutes):
    # Ray's wheel lacks a file that the provider's own type name needs, so this names its class.
    provider = {"type": "external", "module": PROVIDER, "gcs_address": f"127.0.0.1:{port}"}
    provider |= dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True)
    provider |= {"launch_multiple": True, "head_node_id": HEAD_ID} if version == 2 else {}
    resources = {**worker, "object_store_memory": STORE_BYTES}
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    return {
        "cluster_name": "test",
        "max_workers": most,
        "idle_timeout_minutes": idle_minutes,
        "upscaling_speed": 1,
        "provider": provider,
        "auth": {},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most},
        },
        "file_mounts": {},
        "file_mounts_sync_continuously": False,
        **{name: [] for name in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
        **{f"{name}_commands": [] for name in commands},
    }
