"""The backends, one algorithm or adapter a file, and the parts that they share.

A backend is a generator `(program, run) -> candidates`. It yields a candidate when it believes it
is done or must stop, and is resumed if the certificate disagrees.
"""
