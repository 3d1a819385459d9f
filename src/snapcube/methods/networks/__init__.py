"""The learned methods."""
