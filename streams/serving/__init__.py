"""Live deciding, for Kafka and HTTP alike: the replica of catalogue, users and models, and the decision service."""
