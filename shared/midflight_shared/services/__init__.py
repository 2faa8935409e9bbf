"""What can be done to sessions, agents and the cluster. Routes and workers both call these.

A function that takes a `Tx` is part of its caller's transaction. One that takes a `Node` commits.
"""
