"""Public data sets, read from a folder or zip as their publishers ship them."""
