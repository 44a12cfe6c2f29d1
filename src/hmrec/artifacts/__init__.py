"""The result format: its manifest, publishing, opening and migrations."""
