"""The schema. Times are Unix seconds on the database's clock."""
