"""Running a model on onnxruntime, in this process or in a worker, and what the installed release can do."""
