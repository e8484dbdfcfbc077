"""What any fitted model can say of new rows: whether they are like its own, and its reasons."""
