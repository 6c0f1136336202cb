"""How numbers, names and whole pages are written, as text and as HTML. No result is known here."""
