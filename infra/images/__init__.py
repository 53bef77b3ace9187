"""From an item's `image` to its embedding: read, decode, run the network, and remember."""
