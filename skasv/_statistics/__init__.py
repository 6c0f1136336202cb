"""Statistics that several parts share: groups of rows, ranges, regression and held-out scores."""
