"""Past events in event-time order, from topics or files, and features as they stood then."""
