"""Single rows and small requests, in microseconds and from any thread."""
