"""The worker itself: its consumer, lease, watchdog, writer and jobs."""
