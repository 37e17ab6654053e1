"""Files that are written whole or not at all, and that notice damage."""
