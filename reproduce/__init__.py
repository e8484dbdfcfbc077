"""One script for each table or figure of the two papers."""
