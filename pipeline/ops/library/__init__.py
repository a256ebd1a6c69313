"""The built-in operators, one folder each, written as a user would write them."""
