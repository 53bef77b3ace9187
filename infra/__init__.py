"""Outside things: Kafka, the SQL store, images, data sets, the local stack and deployment files."""
