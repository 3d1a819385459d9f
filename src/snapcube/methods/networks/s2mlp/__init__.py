"""MG-S2MLPNet, with every variation of its paper as a setting."""
