"""From two new, plain and symmetric meshes to an evaluated bundle, timed: python experiments/new_meshes.py FOLDER"""

import resource
import subprocess
import sys
from pathlib import Path

import trimesh

folder = Path(sys.argv[1])


def purse(arguments: str) -> None:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "purse_ros.cli", *arguments.split()], cwd=folder, check=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"purse {arguments}: {seconds:.0f} s of processor time", flush=True)


folder.mkdir(parents=True)
trimesh.creation.box((120, 80, 40)).export(folder / "box.stl")
trimesh.creation.cylinder(33, 115, sections=96).export(folder / "can.stl")
symmetries = "--symmetry box=z:2 --symmetry box=x:2 --symmetry can=z:inf --symmetry can=x:2"
purse(f"train box.stl can.stl --units mm --upright {symmetries} --init demo --steps 700 --out parts")

purse("simulate parts --out calibration --seed 1")
purse("simulate parts --out report --seed 2")
purse("calibrate parts calibration --every-frame --depth")
purse("evaluate parts report --every-frame")
purse("evaluate parts report --every-frame --depth")
