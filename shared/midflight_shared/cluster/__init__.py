"""The workers, the jobs that they are given, and what their providers offer."""
