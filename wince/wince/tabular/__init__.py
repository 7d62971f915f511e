"""Reading and writing of tables, as CSV and xlsx."""
