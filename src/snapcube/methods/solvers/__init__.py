"""Methods that need no weights."""
