"""Metadata, time and image embeddings as vectors."""
