"""Events and configuration, as pydantic models."""
