"""Fitted transforms that rows pass through before they meet the plane."""
