"""Self-contained HTML reports, with the same results as tidy CSV and JSON."""
