"""Work on the explained rows: picking and joining them, their means, and their reasons."""
