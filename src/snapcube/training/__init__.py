"""Training: recipes, examples, and the loop."""
