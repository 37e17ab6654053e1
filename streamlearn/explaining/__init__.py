"""Making a hashed model readable: features' names, their parts of a score, and the table's load."""
