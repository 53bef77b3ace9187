"""The stages on Kafka and the database."""
