"""Layers, networks, losses, samplers and the training loop, written with keras.ops and numpy only."""
