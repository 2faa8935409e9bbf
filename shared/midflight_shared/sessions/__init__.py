"""What can be done to one session. Routes and workers both call these.

A function that takes a `Tx` is part of its caller's transaction. One that takes a `Node` commits.
"""
