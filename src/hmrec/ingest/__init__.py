"""Converts an input directory to a `Dataset`: filtering, id normalization, validation, sorting and indexing."""
