"""From data frames and files to arrays: column roles, encoding, task index and bases."""
