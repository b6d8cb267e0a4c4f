"""The observer, which runs inside each Python process of a job and logs what that process reads.

A copy of this package is loaded as each process starts. So it imports only what Python has loaded by then,
and it works on Python 3.8.
"""
