"""Files, pages, progress and threads: what every layer needs, and none is particular to."""
