"""What onnxruntime's CPU provider needs: a faster strategy, casts for missing kernels, and workarounds."""
