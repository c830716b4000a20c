"""The detector and the keypoint network."""
