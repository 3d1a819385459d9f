"""What the methods for repeating mosaics share."""
