#!/usr/bin/env bash
# A Slurm job that starts Ray on its nodes, trains, and ends that Ray. From the project's root,
# after `source .venv/bin/activate`:
#   sbatch --nodes=2 --gpus-per-node=4 cluster/slurm.sh --recipe gpu --data data/roc --out runs/mine
# The arguments are those of `analepsis train`. The nodes must share this folder.
#SBATCH --job-name=analepsis
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
# Five minutes before the time limit, the run is told to save and stop.
#SBATCH --signal=B:TERM@300
set -euo pipefail

export RAY_USAGE_STATS_ENABLED=0
# Other users can reach these nodes' ports.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Two jobs on one node need two ports.
port=$((20000 + SLURM_JOB_ID % 10000))
# This script runs on the first node.
head=$(python -m cluster.route "${nodes[-1]}")

steps=()
trap 'kill "${steps[@]}" 2>/dev/null; wait' EXIT

# Takes a node, another node that it must reach, and options.
start_ray() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    python -m cluster.route "$2" ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:3}" &
  steps+=($!)
}

await_nodes() {
  python -m cluster.joining "$head:$port" "$1"
}

start_ray "${nodes[0]}" "${nodes[-1]}" --head --port="$port" --include-dashboard=false
await_nodes 1
for node in "${nodes[@]:1}"; do
  start_ray "$node" "$head" --address="$head:$port"
done
await_nodes "${#nodes[@]}"

RAY_ADDRESS="$head:$port" python rl/train.py "$@" &
training=$!
trap 'kill -TERM $training' TERM
# A signal ends the first wait, while the run is still saving.
wait $training || wait $training
