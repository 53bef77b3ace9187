"""The SQL store: Postgres, or SQLite for the demo and quick tests."""
