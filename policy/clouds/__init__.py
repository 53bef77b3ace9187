"""Tag clouds, which say why an item was shown."""
