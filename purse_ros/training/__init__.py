"""From meshes to a bundle: rendering, augmentation and the training loop."""
