"""Every feature through the command, a pipe and the library, beside the fastest peer."""
