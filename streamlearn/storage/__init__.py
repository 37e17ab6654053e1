"""What is kept on disk: the model file, written atomically."""
