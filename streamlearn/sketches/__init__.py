"""Count-Min and b-bit MinHash: their kernels, which the learner shares, and their classes."""
