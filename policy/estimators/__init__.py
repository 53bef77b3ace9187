"""Off-policy estimates: what another policy would have earned on logged traffic."""
