"""Losses, optimizers, crosses, and the model that they update."""
