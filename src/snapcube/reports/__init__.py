"""Results for people to read: the viewer, figures and tables."""
