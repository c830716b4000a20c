#!/usr/bin/env bash
# Imitate a robot with Ubuntu 22.04 and ROS 2 Humble in the given folder, and run the commands of docs/install.md on it.
set -eo pipefail
export PIP_QUIET=1
repository=$(realpath "$(dirname "$0")/../..")
robot=$(realpath --canonicalize-missing "$1")

if [ ! -e "$robot/ros/setup.bash" ]; then
  micromamba create --yes --quiet --prefix "$robot/system" --override-channels --channel conda-forge python=3.10 pip
  python=$robot/system/bin/python3
  "$python" -m pip install --requirement "$repository/test/humble/ubuntu_packages.txt"

  # Humble has no wheels, so those in pyproject.toml stand in for the distribution.
  wheels=$(grep --only-matching '"ros-[^"]*' "$repository/pyproject.toml" | tr -d '"')
  "$python" -m pip install --no-warn-script-location --prefix "$robot/ros" $wheels
  packages=$robot/ros/lib/python3.10/site-packages
  cat > "$robot/ros/setup.bash" <<END
export AMENT_PREFIX_PATH="$robot/ros" CMAKE_PREFIX_PATH="$robot/ros" PYTHONPATH="$packages"
export LD_LIBRARY_PATH="$(printf %s: "$packages"/*.libs)$robot/ros/lib" PATH="$robot/system/bin:\$PATH"
END
fi

rm -rf "$robot/ws"
mkdir -p "$robot/ws/src/purse_ros"
git -C "$repository" ls-files | tar --directory "$repository" --create --files-from - |
  tar --directory "$robot/ws/src/purse_ros" --extract

source "$robot/ros/setup.bash"
steps=$(sed -n '/^cd ~\/ws/,/^colcon build/p' "$repository/docs/install.md" | grep -v '^rosdep')
eval "${steps//\~/\"\$robot\"}"
