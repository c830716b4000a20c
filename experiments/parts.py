"""From a colourless mesh to its figures, by the default training: python experiments/parts.py FOLDER [PART...]

A step whose result is in FOLDER already is not repeated.
"""

import json
import math
import resource
import subprocess
import sys
from pathlib import Path

import trimesh

from purse_ros.training.objects import read_objects

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PARTS = ("tless_05", "tless_08", "tless_13", "tless_19", "tless_27", "box", "dragon")
folder = Path(sys.argv[1])


def purse(result: Path, *arguments: object) -> None:
    if not result.exists():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "purse_ros.cli", *map(str, arguments)], check=True, stdout=sys.stderr
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{result.name}: {seconds:.0f} s of processor time", file=sys.stderr)


def row(part: str) -> str:
    mesh, bundle, data = DATA / "meshes" / f"{part}.ply", folder / part, folder / f"{part}_frames"
    if part == "box":
        trimesh.creation.box((120, 80, 40)).export(mesh := folder / "box.stl")
    elif part == "dragon":
        mesh, data = DATA / "desk" / "models" / "obj_000002.ply", DATA / "desk"
    (model,) = read_objects([mesh], "mm", [part], [], 16).models
    symmetries = [f"--symmetry={each}" for each in model.near_symmetry_options]
    purse(bundle, "train", mesh, "--units", "mm", "--names", part, *symmetries, "--out", bundle)
    purse(data, "simulate", bundle, "--out", data, "--frames", 120, "--seed", 1)
    cells = [part, " ".join(each.partition("=")[2] for each in model.near_symmetry_options)]
    for depth in ([], ["--depth"]):
        result = folder / f"{part}{''.join(depth)}.json"
        purse(result, "evaluate", bundle, data, "--every-frame", *depth, "--json", result)
        found = json.loads(result.read_text())["objects"][part]
        degrees, metres = (float(found[key] or "inf") for key in ("rotation_bound", "center_bound"))
        cells += [f"{found[key]:.0%}" for key in ("covered", "answered", "recalled")]
        cells.append(f"{math.degrees(degrees):.1f}°, {1000 * metres:.1f} mm")
    return f"| {' | '.join(cells)} |"


folder.mkdir(parents=True, exist_ok=True)
print("| Part | Symmetry", *["Coverage | Answered | Recall | Median bound"] * 2, "", sep=" | ")
for part in sys.argv[2:] or PARTS:
    print(row(part), flush=True)
