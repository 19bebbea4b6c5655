"""The entries of the table: NumPy's functions and the methods of its arrays, in one module for each subject."""
