"""The findings of a job, with their pictures, as one HTML file."""
