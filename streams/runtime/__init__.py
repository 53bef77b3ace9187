"""What makes the live stages exact: transactions that commit state with offsets, the outbox, watermarks, recovery."""
