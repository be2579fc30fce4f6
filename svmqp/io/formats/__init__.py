"""One file for each format that is read. The parsing itself is left to libraries."""
