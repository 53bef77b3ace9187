"""What an operator does to an installation: `init`, `status`, topics and stored models."""
