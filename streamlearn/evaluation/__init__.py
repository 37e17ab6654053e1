"""What a run reports: metrics, and the bad rows that it skipped."""
