"""Write the demo object's mesh: python models/demo_mesh.py tugboat.ply"""

import sys
from pathlib import Path

from purse_ros.training.demo_object import write_tugboat

write_tugboat(Path(sys.argv[1]))
