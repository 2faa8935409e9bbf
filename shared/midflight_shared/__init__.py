"""What the API and the workers both stand on: rules, the SQL store and the Redis bus."""
