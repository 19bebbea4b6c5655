from tests.kernels.conftest import library

__all__ = ["library"]
