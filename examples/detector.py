"""A photograph of any size to boxes as one file: OpenCV's letterbox, a detector's session, and NMS in NumPy.

The detector here finds bright squares, so that nothing is downloaded. Put your own session in its place.

    pip install ".[libraries]" && python examples/detector.py detector.onnx
"""

import argparse
import timeit

import numpy as np
import onnxruntime
from onnxscript import FLOAT, UINT8, opset18 as op

import scatterfuncs as sf

try:
    import cv2
except ModuleNotFoundError as error:
    raise SystemExit(f'{error}. This example needs it: pip install ".[libraries]"') from None

SIDE, STRIDE, BOX = 320, 8, 40


@sf.script()
def network(image: FLOAT[1, 3, SIDE, SIDE]):
    """For each cell, a row of x, y, width, height and a score: how bright its box is, and how dark the rim."""
    cells = op.Conv(
        image, np.full((1, 3, STRIDE, STRIDE), 1 / (3 * STRIDE**2), np.float32), strides=[STRIDE] * 2
    )
    template = np.pad(np.full((5, 5), 1 / 25, np.float32), 1, constant_values=-1 / 24)
    scores = op.Conv(cells, template[None, None], pads=[3] * 4).reshape(-1, 1)
    ys, xs = (np.mgrid[: SIDE // STRIDE, : SIDE // STRIDE].reshape(2, -1) + 0.5) * STRIDE
    boxes = np.stack([xs, ys, np.full_like(xs, BOX), np.full_like(xs, BOX)], 1).astype(np.float32)
    return np.hstack([boxes, scores])


DETECTOR = onnxruntime.InferenceSession(sf.to_model(network).SerializeToString())


def letterbox(photo):
    height, width = photo.shape[:2]
    scale = SIDE / max(height, width)
    height, width = round(height * scale), round(width * scale)
    top, left = (SIDE - height) // 2, (SIDE - width) // 2
    small = cv2.resize(photo, (width, height), interpolation=cv2.INTER_LINEAR)
    borders = top, SIDE - height - top, left, SIDE - width - left
    return cv2.copyMakeBorder(small, *borders, cv2.BORDER_CONSTANT, value=(114, 114, 114)), scale, left, top


def nms(boxes, scores, most_overlap=0.3):
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    order, kept = np.argsort(-scores, kind="stable"), np.zeros(0, np.int64)
    while order.size > 0:
        best, rest = order[0], order[1:]
        kept = np.append(kept, best)
        sides = np.minimum(boxes[best, 2:], boxes[rest, 2:]) - np.maximum(boxes[best, :2], boxes[rest, :2])
        shared = np.maximum(sides[:, 0], 0) * np.maximum(sides[:, 1], 0)
        order = rest[shared / (areas[best] + areas[rest] - shared) <= most_overlap]
    return kept


def detect(photo):
    """From BGR pixels to the corners of each box in them, and its score."""
    square, scale, left, top = letterbox(photo)
    image = cv2.cvtColor(square, cv2.COLOR_BGR2RGB).transpose(2, 0, 1)[None].astype(np.float32) / 255
    (rows,) = DETECTOR.run(None, {"image": image})
    rows = rows[rows[:, 4] > 0.45]
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    kept = nms(boxes, rows[:, 4])
    return (boxes[kept] - np.array([left, top, left, top], np.float32)) / scale, rows[kept, 4]


def photograph(height, width, squares):
    photo = np.random.default_rng(0).integers(40, size=(height, width, 3), dtype=np.uint8)
    side = BOX * max(height, width) // SIDE
    for k in range(squares):
        photo[side + k * side // 2 :][:side, side + 2 * k * side :][:, :side] = 255 - 20 * k
    return photo


def main(path):
    sf.save(
        sf.script()(detect), path, UINT8["H", "W", 3], output_names=["boxes", "scores"], external_data=False
    )
    session = onnxruntime.InferenceSession(path)
    for height, width, squares in ((480, 640, 3), (333, 250, 2), (720, 1280, 0)):
        photo = photograph(height, width, squares)
        runs = {
            "Python": lambda photo=photo: detect(photo),
            path: lambda photo=photo: session.run(None, {"photo": photo}),
        }
        expected, actual = (run() for run in runs.values())
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=0.01)  # a resized pixel may differ by one level
        times = [
            f"{name} {min(timeit.repeat(run, number=1, repeat=10)) * 1000:.1f} ms"
            for name, run in runs.items()
        ]
        print(f"{width} x {height}: {len(actual[0])} boxes, as in Python. {', '.join(times)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", nargs="?", default="detector.onnx", help="the file to write")
    main(parser.parse_args().path)
