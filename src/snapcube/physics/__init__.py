"""What a camera does to light, in PyTorch: used by simulation, solvers, networks and losses alike."""
