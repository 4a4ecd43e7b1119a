"""Three Ray nodes on loopback, in a process of their own. They end when standard input closes."""

import json
import socket
import sys

from cl_ray.distributed.runtime import EMBEDDED, environment, private_home
from cl_ray.distributed.watchdog import end_those_at


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def main():
    from ray.cluster_utils import Cluster

    ports = {"dashboard_port": free_port(), "dashboard_agent_listen_port": free_port()}
    cluster = Cluster(initialize_head=True, head_node_args=ports, enable_token_auth=True)
    try:
        cluster.add_node(), cluster.add_node()
        urls = {
            "url": f"http://{cluster.webui_url}",
            "agent": f"http://127.0.0.1:{ports['dashboard_agent_listen_port']}",
        }
        print(json.dumps({"address": cluster.address, **urls}), flush=True)
        for _ in sys.stdin:  # Each line is a power cut for a node that is at work.
            free = cluster.global_state.available_resources_per_node()
            node = next(node for node in cluster.worker_nodes if not free[node.node_id].get("CPU"))
            cluster.remove_node(node, allow_graceful=False)
            print(json.dumps({"removed": node.node_id}), flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    with environment(EMBEDDED), private_home() as home, environment(home):
        main()
        end_those_at(home["HOME"])
