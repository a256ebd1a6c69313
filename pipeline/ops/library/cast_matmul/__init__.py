"""Cast the operands, then multiply them."""
