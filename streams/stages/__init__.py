"""The stages: plain classes that take events and give events and changes of state."""
