"""From a problem to a `Solution`: the driver, and what is built on it."""
