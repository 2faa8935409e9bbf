"""The child-process layer under every provider: JSON lines over stdio, and ending the tree.

Imports nothing, so that the watchdog can load `tree` alone and stay small.
"""
