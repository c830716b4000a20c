"""Train on 64 meshes, for weights that new parts can start from: python models/base.py DATA FOLDER [OPTION...]

It writes FOLDER/bundle, which `purse train --init` takes. The options are those of `purse train`.
"""

import shutil
import sys
from pathlib import Path

import trimesh
from trimesh.creation import annulus, box, cylinder

from purse_ros.cli import main
from purse_ros.training.objects import read_objects

HELD_OUT = [
    f"tless_{number:02}" for number in (2, 5, 8, 11, 13, 16, 19, 23, 27, 29)
]  # and every third of YCB
SHAPELESS = ("ycb_a_colored_wood_blocks", "ycb_a_marbles", "ycb_chain", "ycb_apple", "ycb_dice")
METAL = ("tless_07", "tless_14", "tless_22", "tless_26", "shaft", "angle", "flange")


def joined(*parts: tuple[trimesh.Trimesh, tuple[float, float, float]]) -> trimesh.Trimesh:
    return trimesh.util.concatenate([solid.apply_translation(place) for solid, place in parts])


PLAIN = {  # in millimetres
    "bar": box((150, 40, 30)),
    "plate": box((120, 90, 15)),
    "block": box((90, 75, 60)),
    "rod": cylinder(25, 120),
    "tee": joined((box((110, 25, 25)), (0, 0, 0)), (box((25, 55, 25)), (0, 40, 0))),
    "shaft": joined((cylinder(30, 40), (0, 0, 0)), (cylinder(15, 70), (0, 0, 55))),
    "flange": joined((annulus(20, 60, 12), (0, 0, 0)), (annulus(20, 30, 30), (0, 0, 21))),
    "angle": joined((box((100, 60, 8)), (0, 0, 0)), (box((8, 60, 50)), (46, 0, 29))),
    "channel": joined((box((120, 60, 8)), (0, 0, 0)), *((box((120, 8, 30)), (0, y, 19)) for y in (-26, 26))),
    "mount": joined((box((110, 50, 12)), (0, 0, 0)), (annulus(10, 20, 35), (25, 0, 23.5))),
}

data, folder = map(Path, sys.argv[1:3])
(folder / "meshes").mkdir(parents=True, exist_ok=True)
ycb, tless = (sorted(data.glob(f"meshes/{family}_*.ply")) for family in ("ycb", "tless"))
for path in {*ycb, *tless} - set(ycb[1::3]):
    if path.stem not in (*HELD_OUT, *SHAPELESS):
        shutil.copy(path, folder / "meshes")
for path in data.glob("lmo/models/*.ply"):
    shutil.copy(path, folder / "meshes" / f"lm_{path.name}")
for name, solid in PLAIN.items():
    solid.export(folder / "meshes" / f"{name}.stl")

models = read_objects([folder / "meshes"], "mm", [], [], 16).models
options = [f"--material={name}=metal" for name in METAL]
for model in models:
    if model.name.startswith(("tless", *PLAIN)):  # The others have colours that tell their sides apart.
        options += [f"--symmetry={each}" for each in model.near_symmetry_options]
scenes = ["--backgrounds", data / "backgrounds", "--distractors", data / "distractors", "--occlusion", 0.35]
bundle = folder / "bundle"
arguments = ["train", folder / "meshes", "--units", "mm", *options, *scenes, "--out", bundle, *sys.argv[3:]]
sys.exit(main(list(map(str, arguments))))
