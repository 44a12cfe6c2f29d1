"""The settings, batching, training and scoring that the neural rankers share."""
