"""The mathematics, in NumPy alone: formulas, parameters and readable backpropagation."""
