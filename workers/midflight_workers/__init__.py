"""The Celery worker, which owns sessions and their provider processes."""
