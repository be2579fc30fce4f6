"""Tables with named columns: which hold values, which hold errors, and how they are read."""
