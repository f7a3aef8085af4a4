"""A stored result for people to read: in words and tables, and as an HTML page."""
