"""Richardson–Romberg weights: solving, checking and choosing them."""
