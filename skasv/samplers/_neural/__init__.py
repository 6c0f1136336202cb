"""What the neural samplers share."""
