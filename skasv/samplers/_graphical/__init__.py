"""Learning each column from a few others, and drawing from the graph that they form."""
