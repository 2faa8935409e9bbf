"""SQL, the only truth: the tables, and the unit of work that changes them."""
