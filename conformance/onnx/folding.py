"""Which of a case's inputs the compiler may look at.

The builder sees an input's elements only by specializing the program on them, and records that. So
a case is not folded if each such input is used for nothing but a shape, an axis or a mode. That is
judged here from the model and the specification alone, not from what converters do.
"""

import onnx

from strop.frontends.onnx.functions import all_nodes

# By the schemas' names for the inputs.
_DECIDING_EVERYWHERE = {"axes", "axis", "shape", "output_shape", "size", "sizes", "split"}
_DECIDING = {
    "Col2Im": {"image_shape", "block_shape"},
    "ConstantOfShape": {"input"},
    "DFT": {"dft_length"},
    "Dropout": {"training_mode"},
    "MelWeightMatrix": {"num_mel_bins", "dft_length"},
    "NonMaxSuppression": {"max_output_boxes_per_class"},
    "OneHot": {"depth"},
    "Pad": {"pads"},
    "Range": {"start", "limit", "delta"},
    "Resize": {"roi", "scales"},
    "STFT": {"frame_step", "frame_length"},
    "SequenceAt": {"position"},
    "SequenceErase": {"position"},
    "SequenceInsert": {"position"},
    "Slice": {"starts", "ends", "steps"},
    "Tile": {"repeats"},
    "TopK": {"K"},
    "Unpack": {"count"},
    "Upsample": {"scales"},
}
# These decide a sequence's length or whether an optional is empty. On tensors they are data.
_DECIDING_STRUCTURE = {"If": {"cond"}, "Loop": {"M", "cond"}}


def deciding_inputs(model: onnx.ModelProto) -> set[str]:
    """Return the inputs whose every use decides a shape, an axis or a mode."""
    graph = model.graph
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    has_structure = not all(info.type.HasField("tensor_type") for info in graph.output)
    data = {info.name for info in graph.output}
    for node in all_nodes(graph.node):
        deciding = _DECIDING_EVERYWHERE | _DECIDING.get(node.op_type, set())
        if has_structure:
            deciding |= _DECIDING_STRUCTURE.get(node.op_type, set())
        formals = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain).inputs
        for number, name in enumerate(node.input):
            if formals[min(number, len(formals) - 1)].name not in deciding:
                data.add(name)
        data.update(info.name for attribute in node.attribute for info in attribute.g.output)
    return {info.name for info in graph.input} - data
