"""Feature selection from one trained model."""
