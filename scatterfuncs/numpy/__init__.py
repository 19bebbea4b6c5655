"""`script`, which gives Python and NumPy code its meaning in ONNX."""
