"""The learned methods, and their weights."""
