"""Mathematics without I/O: bandits, explanations, features, estimators and simulated worlds."""
