#!/usr/bin/env bash
# A sweep on Slurm, which carries on when it is pre-empted or its time is up. Usage: sbatch sweep.sbatch FILE
# Submit it with shiftsweep on the path, and with the sweep file on a disk that all nodes share.
#SBATCH --job-name=shiftsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

# Other users can reach these nodes, so Ray takes only this job's token.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# This script runs on the first node. Ray's own guess of its address may be one that the others cannot reach.
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))

# Jobs may share a node, so each has its own files, and lets the system choose its other ports.
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID
node=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
node+=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
if [[ -n ${SLURM_MEM_PER_NODE:-} ]]; then  # Ray would count the whole node's memory.
  node+=(--memory=$((SLURM_MEM_PER_NODE * 2 ** 20 * 4 / 5)) --object-store-memory=$((SLURM_MEM_PER_NODE * 2 ** 20 / 5)))
fi

# Without --block, Ray would detach itself, and could outlive the job and keep the port of its requeued run.
ray start --head --node-ip-address="$address" --port="$port" --ray-client-server-port=$((port - 10000)) \
  --include-dashboard=false "${node[@]}" --block &
ray_head=$!
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
until ray health-check --address="$address:$port" 2>/dev/null; do
  kill -0 "$ray_head"
  sleep 1
done
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$head" \
    ray start --address="$address:$port" "${node[@]}" --block &
fi

shiftsweep run "$1" --address "$address:$port" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$driver"
