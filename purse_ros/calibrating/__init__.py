"""Running the pipeline over labelled frames, and making a calibration of the result."""
