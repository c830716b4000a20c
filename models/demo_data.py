"""Write the demo object's mesh, and labelled renders of it as a BOP folder: python models/demo_data.py FOLDER"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import trimesh

from purse_ros.datasets.bop import write_scene
from purse_ros.support.files import write_whole
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

folder, mesh = Path(sys.argv[1]), tugboat()
colors = np.rint(255 * mesh.colors).astype(np.uint8)
exported = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colors, process=False).export(
    file_type="ply"
)
write_whole(folder / "tugboat.ply", exported)
for split, seed, count in (("val_synt", 1, 300), ("test_synt", 3, 1000)):
    write_scene(folder / split / "000001", islice(simulate({BOP_ID: mesh}, seed), count))
