"""The three stages. They never import each other, nor name an operator or a source."""
