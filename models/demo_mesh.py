"""Write the demo object's mesh: python models/demo_mesh.py tugboat.ply"""

import sys

import numpy as np
import trimesh

from purse_ros.training.demo_object import tugboat

mesh = tugboat()
colors = np.rint(255 * mesh.colors).astype(np.uint8)
trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colors, process=False).export(sys.argv[1])
