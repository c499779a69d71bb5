"""Fully connected neural networks, trained by backpropagation."""
