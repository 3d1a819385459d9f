"""Making a camera from a lab's own frames, and finding out whether it is right."""
