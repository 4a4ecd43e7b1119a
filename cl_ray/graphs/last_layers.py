"""Cutting a graph before its last layers, so that they can run in fp32: in bf16, scores tie and boxes jitter."""

from typing import Any

_LAYERS = {"Convolution", "GroupConvolution", "ConvolutionBackpropData", "GroupConvolutionBackpropData", "MatMul"}


def split_openvino(model: Any) -> tuple[Any, list[str], Any]:
    """The body, the names of its outputs, and the tail, which takes those and the graph's own inputs.

    A last layer has weights, and feeds no other layer that has. The body is all that the last layers depend on.
    """
    from openvino import Model, opset13

    nodes = model.get_ordered_ops()
    varying, layers = set[str](), set[str]()
    for node in nodes:
        if node.get_type_name() == "Parameter" or varying.intersection(_sources(node)):
            varying.add(node.name)
        if node.name in varying and node.get_type_name() in _LAYERS:
            weights = node.input_value(1)
            if weights.node.name not in varying and len(weights.partial_shape) > 1:
                layers.add(node.name)
    body = set()
    for node in reversed(nodes):
        if node.name in body or node.name in layers:
            body.update(_sources(node))

    crossing: dict[Any, Any] = {}
    for node in (node for node in nodes if node.name not in body):
        for port in node.inputs():
            source = port.get_source_output()
            if source.node.name in varying and (source.node.name in body or source.node.get_type_name() == "Parameter"):
                if source not in crossing:
                    crossing[source] = opset13.parameter(source.partial_shape, source.element_type)
                port.replace_source_output(crossing[source].output(0))
    between: dict[str, Any] = {}
    for source, parameter in crossing.items():
        if source.node.get_type_name() == "Parameter":
            parameter.output(0).set_names(source.get_names())
        else:
            parameter.output(0).set_names({name := f"between_{len(between)}"})
            between[name] = source
    tail = Model(model.get_results(), list(crossing.values()))
    return Model(list(between.values()), model.get_parameters()), list(between), tail


def _sources(node: Any) -> list[str]:
    return [value.node.name for value in node.input_values()]
