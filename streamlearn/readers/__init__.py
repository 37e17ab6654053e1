"""Files, pipes, frames and dicts in; batches of hashed rows out.

The ways in are `files.read_files` and `memory.read_memory`.
"""
