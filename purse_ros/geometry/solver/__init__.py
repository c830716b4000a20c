"""The compiled search behind samples, bounds and queries. `docs/bounds.md` derives it."""
