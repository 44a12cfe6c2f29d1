"""The ingested `Dataset`, and the `Snapshot` through which components read it."""
