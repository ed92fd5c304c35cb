"""The main speed baseline: OpenCV's face pipeline, YuNet and then float32 SFace, with one process per core.

    python benchmarks/opencv_baseline.py YUNET SFACE PROCESSES OUTPUT FILE...

Its start-up is timed too, so the script imports only what that pipeline needs.
"""

import multiprocessing
import sys
from functools import cache, partial

import cv2
import numpy as np
lazy import onnx
lazy from onnx.reference import ReferenceEvaluator

lazy from ghfr.backbones.sface import WEIGHTS

EMBEDDING_SIZE = 128


@cache
def _load_networks(yunet_path, sface_path):
    return cv2.FaceDetectorYN.create(yunet_path, "", (320, 320), 0.6), cv2.FaceRecognizerSF.create(sface_path, "")


def embed_file(network_paths, image_path):
    """Return the embedding of the first face at `image_path`, float32 (128,), or zeros if there is none.

    `network_paths` are the ONNX files of YuNet and SFace.
    """
    detector, recognizer = _load_networks(*map(str, network_paths))
    image = cv2.imread(str(image_path))
    detector.setInputSize(image.shape[1::-1])
    _, detections = detector.detect(image)
    if detections is None:
        return np.zeros(EMBEDDING_SIZE, np.float32)
    return recognizer.feature(recognizer.alignCrop(image, detections[0]))[0]


def write_float_sface(output_path):
    """Dequantize ghfr's block-quantized SFace file, which OpenCV cannot load, by folding its constant nodes."""
    model = onnx.load(WEIGHTS.ensure_downloaded())
    graph = model.graph
    blank_input = {"data": np.zeros((1, 3, 112, 112), np.float32)}
    tensors_by_name = ReferenceEvaluator(model).run(None, blank_input, intermediate=True)
    constant_names = {tensor.name for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if constant_names.issuperset(node.input):
            constant_names.update(node.output)
        else:
            nodes.append(node)
    weight_names = {name for node in nodes for name in node.input} & constant_names
    weights = [onnx.numpy_helper.from_array(tensors_by_name[name], name) for name in weight_names]
    inputs = [graph_input for graph_input in graph.input if graph_input.name == "data"]
    float_graph = onnx.helper.make_graph(nodes, "sface", inputs, graph.output, weights)
    onnx.save(onnx.helper.make_model(float_graph, opset_imports=[onnx.helper.make_opsetid("", 11)]), output_path)


def main():
    """Embed one image in this process, or several in a process pool, and save the embeddings."""
    yunet_path, sface_path, process_count, output_path, *image_paths = sys.argv[1:]
    embed_image = partial(embed_file, (yunet_path, sface_path))
    if len(image_paths) == 1:
        np.save(output_path, embed_image(image_paths[0]))
    else:
        cv2.setNumThreads(1)
        with multiprocessing.get_context("fork").Pool(int(process_count)) as pool:
            np.save(output_path, pool.map(embed_image, image_paths, chunksize=8))


if __name__ == "__main__":
    main()
