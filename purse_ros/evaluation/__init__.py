"""Coverage, accuracy and set size, on labelled frames that did not calibrate."""
