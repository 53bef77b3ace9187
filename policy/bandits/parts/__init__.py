"""What several kinds of policy are built from."""
