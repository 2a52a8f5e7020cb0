"""Times a training step (forward, backward, AdamW) beside PyTorch: `python -m bench.training`."""
