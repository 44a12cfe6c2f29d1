"""The commands that write or evaluate results, one module for each, and the `Job` that they share."""
