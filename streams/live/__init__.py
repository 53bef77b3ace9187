"""Only keeps an import path of 0.1.0 working."""
