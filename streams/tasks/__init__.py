"""One live driver for each stage: it takes batches from Kafka, and stores what came of them."""
