"""An object's model, its mesh and symmetries, and the renderer that draws it."""
