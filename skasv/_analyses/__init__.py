"""Questions asked of a fitted engine."""
