"""What the user's model is, and how to call it."""
