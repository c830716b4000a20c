"""A reader for each mesh format. Each takes a path, and returns the file's `Contents`."""
