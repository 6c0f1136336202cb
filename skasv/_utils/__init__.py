"""Noise, batches and parallel work."""
