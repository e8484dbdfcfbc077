"""R's model formulas: text to a tree, to terms, and with the rows to an encoding.

Nothing in a formula is run. Its names select columns, and its functions come from a fixed table.
"""
