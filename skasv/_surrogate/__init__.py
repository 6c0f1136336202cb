"""A network that outputs ASVs directly, and its training."""
