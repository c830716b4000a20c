#!/usr/bin/env bash
# The CUDA tests, a short training run and timings, from the source tree and without ROS: gpu_report.sh PYTHON
# A step that fails does not stop the others. With no GPU, the same steps run on the CPU.
set -u
cd "$(dirname "$0")/.."
python=$1 failed=0 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 TQDM_DISABLE=1

step() {
  printf '\n## %s\n\n' "$1"
  SECONDS=0
  "$python" "${@:2}" 2>&1 || { echo FAILED; failed=1; }
  echo "($SECONDS s)"
}

step Machine -c 'import os, sys, torch
card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
print(f"{card}, {os.cpu_count()} cores, Python {sys.version.split()[0]}, PyTorch {torch.__version__}")'
step Tests -m pytest -q --tb=short -k cuda test/test_engines.py test/training/test_{replay,training}.py
step Mesh models/demo_mesh.py "$scratch/tugboat.ply"
step Training -m purse_ros.cli train "$scratch/tugboat.ply" --units m --steps 200 --out "$scratch/trained"
cp -r purse_ros/demo_bundle "$scratch/demo"
step Frames -m purse_ros.cli simulate demo --out "$scratch/frames" --frames 40 --seed 1
step Calibration -m purse_ros.cli calibrate "$scratch/demo" "$scratch/frames" --every-frame
step Timings -m purse_ros.cli benchmark "$scratch/demo" --sizes vga --frames 20 --skip cli ros train
exit $failed
