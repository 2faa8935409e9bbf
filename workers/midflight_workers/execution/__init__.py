"""Where and as whom a program runs.

Imports nothing, so that the watchdog can load `tree` alone and stay small.
"""
