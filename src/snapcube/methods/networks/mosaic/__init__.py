"""The network for repeating mosaics, which works on whole cells."""
