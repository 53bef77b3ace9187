"""The HTTP gateway, for callers without Kafka."""
