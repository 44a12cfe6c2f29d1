"""The on-disk cache of stage outputs, keyed by a digest of their input, settings and code."""
