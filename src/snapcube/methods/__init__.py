"""Ways from a frame back to a cube: classical solvers and learned networks."""
