"""Models from ONNX's text format, and a way to read their structure as expressions."""

import numpy as np
import onnx
import onnx_ir as ir

from tests.support import runner


def model(graph, *functions, opset=18):
    """Functions are in the domain `local`."""
    imports = f'opset_import: ["": {opset}, "local": 1, "custom": 1]'
    bodies = (f'<domain: "local", {imports}> {function}' for function in functions)
    return onnx.parser.parse_model("\n".join([f"<ir_version: 10, {imports}> g {graph}", *bodies]))


def run(proto, **feeds):
    onnx.checker.check_model(proto, full_check=True)
    return runner(proto)(feeds)


def expression(value):
    """How `value` is computed, such as `Add(A, CastLike(1, A))`."""
    node = value and value.producer()
    if node is None:
        return value.name if value else "None"
    if node.op_type == "Constant":
        (attribute,) = node.attributes.values()
        if attribute.is_ref():
            return f"@{attribute.ref_attr_name}"
        number = attribute.value.numpy() if attribute.name == "value" else np.array(attribute.value)
        return str(number.tolist())
    arguments = [expression(operand) for operand in node.inputs]
    if node.op_type == "Cast":
        arguments.append(ir.DataType(node.attributes["to"].value).name)
    return f"{node.op_type}({', '.join(arguments)})"


def outputs(proto):
    owner = ir.from_proto(proto.graph if isinstance(proto, onnx.ModelProto) else proto)
    return [expression(value) for value in owner.outputs]


def op_types(proto):
    loaded = ir.from_proto(proto)
    return [node.op_type for body in (loaded.graph, *loaded.functions.values()) for node in body.all_nodes()]
