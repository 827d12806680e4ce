"""What theory and simulation together say of one model."""
