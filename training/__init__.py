"""Reading graphs, fitting models to them, and judging the result."""
