"""Events into topics and out of them, for the command line and the gateway."""
