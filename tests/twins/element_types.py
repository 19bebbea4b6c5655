from tests.twins.builder import DOUBLE, FLOAT, INT64, op, twin
from tests.twins.samples import one_tensor

HIGHEST = [127, 255, 32767, 65535, 2**31 - 1, 2**32 - 1, 2**63 - 1, -1]
LOWEST = [-128, 0, -32768, 0, -(2**31), 0, -(2**63), 0]
EPSILONS = [2.0**-7, 2.0**-10, 2.0**-23, 2.0**-52]
INTEGERS = ("int8", "uint32", "uint64")


@twin(one_tensor)
def widened(x):
    return op.Identity(x)


@twin(one_tensor)
def is_float(x):
    probe = op.Cast(op.CastLike(0.5, x), to=FLOAT)
    return probe == op.CastLike(0.5, probe)


@twin(one_tensor, types=INTEGERS)
def is_uint64(x):
    probe = op.Cast(op.CastLike(-1, x), to=FLOAT)
    return probe > op.CastLike(2.0**63, probe)


@twin(one_tensor, types=INTEGERS)
def integer_kind(x):
    held = op.Cast(op.CastLike(HIGHEST, x), to=FLOAT)
    same = held == op.CastLike([127.0, 255.0, 32767.0, 65535.0, 2.0**31, 2.0**32, 2.0**63, 2.0**64], held)
    return op.ReduceSum(op.Cast(same, to=INT64), keepdims=0)


@twin(one_tensor)
def float_kind(x):
    held = op.Cast(op.CastLike([1 + epsilon for epsilon in EPSILONS], x), to=DOUBLE)
    return op.ReduceSum(op.Cast(held > op.CastLike(1, held), to=INT64), keepdims=0)


@twin(one_tensor, {"highest": True}, {"highest": False}, types=INTEGERS)
def integer_limit(x, *, highest):
    return op.CastLike(op.Gather([1, *HIGHEST] if highest else [0, *LOWEST], integer_kind(x)), x)
