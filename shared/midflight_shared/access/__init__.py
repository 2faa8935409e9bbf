"""Who the caller is, what they may do, and the record of what they did."""
