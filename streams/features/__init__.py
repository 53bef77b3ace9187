"""Feature sets at work: binding them to policies, filling them in, and embedding images."""
