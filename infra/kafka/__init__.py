"""Kafka: the Faust adapter that drives the agents, and plain clients for the rest."""
