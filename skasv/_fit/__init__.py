"""From settings and training rows to a fitted engine."""
