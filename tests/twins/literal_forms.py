"""The nine forms of a literal, each with its CastLike. `A` has any numeric type, and `C` is bool."""

from onnxscript import opset18 as op, script


@script()
def add_right(A):  # A + 1
    return op.Add(A, op.CastLike(1, A))


@script()
def add_left(A):  # 1 + A
    return op.Add(op.CastLike(1, A), A)


@script()
def equal_right(A):  # A == 0
    return op.Equal(A, op.CastLike(0, A))


@script()
def equal_negative(A):  # A == -11
    return op.Equal(A, op.CastLike(-11, A))


@script()
def equal_left(A):  # 0 == A
    return op.Equal(op.CastLike(0, A), A)


@script()
def divide(A):  # A / 2
    return op.Div(A, op.CastLike(2, A))


@script()
def divide_negative(A):  # A / (-2)
    return op.Div(A, op.CastLike(-2, A))


@script()
def where_first(C, A):  # op.Where(C, 2, A)
    return op.Where(C, op.CastLike(2, A), A)


@script()
def where_second(C, A):  # op.Where(C, A, 3)
    return op.Where(C, A, op.CastLike(3, A))
