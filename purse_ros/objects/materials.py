"""What an object's surface is made of. They are apart from the renderer, which loads Numba."""

PAINTED, MATTE, METAL = "painted", "matte", "metal"  # with any gloss, with none, or reflecting
