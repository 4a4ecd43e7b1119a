#!/usr/bin/env bash
# Runs one cl-ray command on a Ray cluster that lasts as long as the allocation. With cl-ray's environment active:
#   sbatch cluster/slurm.sh train configs/camvid.yaml
#SBATCH --job-name=cl-ray
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --exclusive
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

# A token for this allocation alone. It reaches the nodes in their environment, never on a command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
# /tmp/ray may be another user's, and a site's TMPDIR may be too long for the path of a socket.
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID

# The command has to run on a Ray node, so the node that runs this script becomes the head.
head=$SLURMD_NODENAME
address="$(hostname):6379"
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")

# Each node is a step of its own, so that the others outlive it. Slurm ends them all with this script.
start() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

wait_for_nodes() {
  local script='import ray, sys; ray.init(sys.argv[1]); sys.exit(len(ray.nodes()) < int(sys.argv[2]))'
  for _ in {1..60}; do
    timeout 30 python -c "$script" "$address" "$1" &>/dev/null && return
    sleep 2
  done
  echo "Ray did not start on $1 node(s)." >&2
  return 1
}

start "$head" --head --port=6379 --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]}"; do
  [[ $node == "$head" ]] || start "$node" --address="$address"
done
wait_for_nodes "${#nodes[@]}"

RAY_ADDRESS=$address cl-ray "$@"
