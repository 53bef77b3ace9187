"""The stages, the agents that drive them, replay, the web pages and the command line."""
