"""Fitting and conditioning mixtures of Gaussians."""
