"""The numerical methods that several algorithms share."""
