"""One pass over an input: threads, the steps for each batch, and what is written on the way."""
