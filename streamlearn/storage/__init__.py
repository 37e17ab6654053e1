"""What a run keeps on disk: the model file and the row cache."""
