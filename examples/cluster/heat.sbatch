#!/usr/bin/env bash
# A sweep of one heat problem for each GPU. Submit it from a folder that every node shares, which holds heat.kcb and
# examples/. Slurm starts it again after a pre-emption or the loss of a node, and each task then resumes.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

export KERNELC_CACHE_DIR=${KERNELC_CACHE_DIR:-$PWD/kernelc-cache}
srun examples/cluster/heat-task
