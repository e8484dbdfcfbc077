"""What a fitted model found, computed once as plain data, and rendered as one HTML file."""
