"""Users' files as records."""
