"""What the monitor keeps: rewards, experiments, samples and heartbeats."""
