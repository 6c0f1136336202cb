"""Format versions, migrations and old module paths."""
