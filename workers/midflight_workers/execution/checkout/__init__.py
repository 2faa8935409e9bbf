"""Git repositories on a worker's disk.

A mirror is the worker's: it alone meets the Git server and the credential. A checkout is the
program's, and its config can run anything, so git runs on it only through the program's site.
"""
