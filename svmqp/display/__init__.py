"""Plain values laid out as text, HTML and LaTeX. Nothing here knows what a classifier is."""
