"""Fair comparisons: of quality, of speed, and of the variations in the paper."""
