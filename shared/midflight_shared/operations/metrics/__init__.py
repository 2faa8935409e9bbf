"""Metrics of the whole cluster, kept in SQL so that they hold for any number of processes."""
