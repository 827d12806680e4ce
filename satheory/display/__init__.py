"""How results print, convert to plain data and draw."""
