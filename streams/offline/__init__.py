"""The stages over past or simulated events: pipe, replay, evaluate and simulate."""
