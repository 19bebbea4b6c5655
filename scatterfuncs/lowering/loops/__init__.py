"""Make a write in a Loop cost what it writes. onnxruntime copies a carried array for each scatter into it."""
