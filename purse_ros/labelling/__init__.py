"""Labels for a recording in which the objects stand still and the camera moves."""
