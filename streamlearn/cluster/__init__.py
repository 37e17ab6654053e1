"""The same runs on Dask: inputs cut into shards, learned side by side in rounds, and merged.

Only connection.py imports Dask. Everything that a worker does is a pure function in tasks.py.
"""
