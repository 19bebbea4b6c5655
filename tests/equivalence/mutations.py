"""Copies of a model that mean the same, and mutants that differ in one place."""

import copy
import itertools

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

_FAMILIES = """
    Add Sub Mul Div Max Min Pow Mod PRelu Sum Mean | And Or Xor | BitwiseAnd BitwiseOr BitwiseXor
    | Less LessOrEqual Greater GreaterOrEqual Equal | IsNaN IsInf
    | Relu Identity Abs Neg Sigmoid Tanh Exp Log Sqrt Floor Ceil Round Sign Erf Softplus Softsign Reciprocal
      Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh HardSwish Mish Not BitwiseNot
    | Elu Celu Selu LeakyRelu ThresholdedRelu HardSigmoid | Softmax LogSoftmax Hardmax | ArgMax ArgMin
    | ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
      ReduceLogSumExp
    | MaxPool AveragePool LpPool | GlobalMaxPool GlobalAveragePool | Conv ConvTranspose | Gather GatherElements
    | HannWindow HammingWindow BlackmanWindow | Squeeze Unsqueeze | Expand Tile Reshape | Shape Size
    | LayerNormalization RMSNormalization | NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
"""
FAMILY = {op: family.split() for family in _FAMILIES.split("|") for op in family.split()}
_WORDS = """
    none add mul max min | none sum mean | constant reflect edge wrap | nearest linear cubic | LEFT RIGHT | DCR CRD
    | half_pixel asymmetric align_corners | SAME_UPPER SAME_LOWER VALID | floor ceil | zeros border reflection
"""
WORDS = {word: group.split() for group in _WORDS.split("|") for word in group.split()}


def bodies(model):
    """The main graph, the functions and every subgraph."""
    found = [model.graph, *model.functions]
    for body in found:
        found += [a.g for node in body.node for a in node.attribute if a.HasField("g")]
    return found


def disguised(model, rng):
    """With new names for values, nodes and dimensions, and nodes, initializers and functions shuffled."""
    model = copy.deepcopy(model)
    numbers = itertools.count()
    names = {"": ""}

    def new(name):
        return names.setdefault(name, f"v{rng.integers(10**6)}_{next(numbers)}")

    def rename(field):
        field[:] = [new(name) for name in field]

    def shuffle(field):
        order = iter(rng.permutation(len(field)).tolist())
        field.sort(key=lambda _: next(order))

    for body in bodies(model):
        values = list(body.value_info)
        if isinstance(body, onnx.FunctionProto):
            rename(body.input)
            rename(body.output)
        else:
            values += [*body.input, *body.output]
            for tensor in body.initializer:
                tensor.name = new(tensor.name)
            shuffle(body.initializer)
        for value in values:
            value.name = new(value.name)
            items = value.type.sequence_type.elem_type
            for dim in (*value.type.tensor_type.shape.dim, *items.tensor_type.shape.dim):
                if dim.dim_param:
                    dim.dim_param = new(dim.dim_param)
        for node in body.node:
            rename(node.input)
            rename(node.output)
            node.name, node.doc_string = f"n{next(numbers)}", "A copy."
            shuffle(node.attribute)
        shuffle(body.node)
    shuffle(model.functions)
    return model


def _operator(body, node, rng):
    others = [op for op in FAMILY.get(node.op_type, ()) if op != node.op_type]
    if not others or node.domain:
        return None
    old, node.op_type = node.op_type, str(rng.choice(others))
    return f"{old} -> {node.op_type}"


def _attribute(body, node, rng):
    defaults = []
    if onnx.defs.has(node.op_type, node.domain):
        formals = onnx.defs.get_schema(node.op_type, node.domain).attributes
        absent = sorted(formals.keys() - {attribute.name for attribute in node.attribute})
        defaults = [formals[name].default_value for name in absent if formals[name].default_value.type]
    choices = [*node.attribute, *defaults]
    if not choices or node.op_type == "Constant":
        return None
    position = int(rng.integers(len(choices)))
    attribute = choices[position]
    if position >= len(node.attribute):
        attribute = node.attribute.add()
        attribute.CopyFrom(choices[position])
    if attribute.ref_attr_name:
        return None
    if attribute.type == AttributeProto.INT:
        attribute.i = 1 - attribute.i if attribute.i in (0, 1) else attribute.i + int(rng.choice([-1, 1]))
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = attribute.f * 1.25 or 0.25
    elif attribute.type == AttributeProto.INTS and attribute.ints:
        i = int(rng.integers(len(attribute.ints)))
        if attribute.name == "perm":
            attribute.ints[i - 1], attribute.ints[i] = attribute.ints[i], attribute.ints[i - 1]
        else:
            attribute.ints[i] += 1
    elif attribute.type == AttributeProto.STRING and (word := attribute.s.decode()) in WORDS:
        attribute.s = rng.choice([other for other in WORDS[word] if other != word]).encode()
    else:
        return None
    return f"{node.op_type}.{attribute.name}"


def _constant(body, node, rng):
    stored = [tensor for tensor in getattr(body, "initializer", ()) if tensor.name in node.input]
    if node.op_type in ("Constant", "ConstantOfShape") and node.attribute:
        attribute = node.attribute[0]
        if attribute.name.startswith(("value_int", "value_float")) and not attribute.ref_attr_name:
            dtype = np.int64 if "int" in attribute.name else np.float32
            array = np.array(helper.get_attribute_value(attribute), dtype)
            attribute.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(array)))
        stored = [attribute.t] if attribute.HasField("t") else []
    if not stored:
        return None
    tensor = stored[rng.integers(len(stored))]
    array = numpy_helper.to_array(tensor).copy()
    if not array.size or array.dtype.kind not in "biuf":
        return None
    flat = array.reshape(-1)
    at = rng.integers(flat.size, size=1)
    old = flat[at]
    with np.errstate(over="ignore"):
        flat[at] = ~old if array.dtype == bool else old + 1 if array.dtype.kind != "f" else old * 1.25 + 0.125
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return f"constant at {node.op_type}: {old[0]} -> {flat[at][0]}"


def _edge(body, node, rng):
    slots = [i for i, name in enumerate(node.input) if name]
    if not slots:
        return None
    if len(slots) > 1 and rng.random() < 0.4:
        i, j = rng.choice(slots, 2, replace=False).tolist()
        node.input[i], node.input[j] = node.input[j], node.input[i]
        return f"inputs {i} and {j} of {node.op_type} swapped"
    earlier = [getattr(value, "name", value) for value in body.input]
    for other in itertools.takewhile(lambda other: other.output != node.output, body.node):
        earlier += other.output
    slot = int(rng.choice(slots))
    earlier = [name for name in earlier[-8:] if name and name != node.input[slot]]
    if not earlier:
        return None
    node.input[slot] = str(rng.choice(earlier))
    return f"input {slot} of {node.op_type} rewired"


KINDS = {"operator": _operator, "attribute": _attribute, "constant": _constant, "edge": _edge}


def mutant(model, kind, rng):
    """A copy with one change of this kind, and a few words for it; None if no node tried allows one."""
    places = [(i, j) for i, body in enumerate(bodies(model)) for j in range(len(body.node))]
    changed = copy.deepcopy(model)
    copies = bodies(changed)
    for place in rng.permutation(len(places))[:40]:
        i, j = places[place]
        node = copies[i].node[j]
        before = list(map(copy.deepcopy, node.attribute)) if kind == "attribute" else None
        if words := KINDS[kind](copies[i], node, rng):
            return changed, words
        if before is not None:
            del node.attribute[len(before) :]
    return None
