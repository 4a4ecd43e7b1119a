import itertools
from unittest import mock

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageDraw

from cl_ray.core.results import Detection, Prediction
from cl_ray.data import draw_boxes, draw_mask, palette
from cl_ray.inference.pictures import annotate

USERS = ["person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"]
BLACK = np.zeros((240, 320, 3), np.uint8)
BLACK.flags.writeable = False
COORDINATE = st.floats(-50, 400)


def lab(names):
    return cv2.cvtColor(palette(names)[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]


def written(draw):
    """Each text that `draw` writes, and the rectangle that its letters take."""
    with mock.patch.object(ImageDraw.ImageDraw, "text", autospec=True) as text:
        draw()
    return [(words, pen.textbbox(at, words, font)) for (pen, at, words, _, font), _ in text.call_args_list]


def test_a_class_has_one_colour_in_masks_boxes_and_every_list():
    assert palette(["Road", "tree"]).tolist() == [[128, 64, 128], [107, 142, 35]]
    assert np.array_equal(palette(["pothole", "x"])[0], palette(["y", "pothole"])[1])
    mask = np.resize(np.uint8([0, 255]), BLACK.shape[:2])
    assert draw_mask(BLACK, mask, ["road"], opacity=1)[0, :2].tolist() == [[128, 64, 128], [0, 0, 0]]
    assert np.array_equal(draw_boxes(BLACK, [(20, 30, 50, 55)], ["car"])[45, 20], palette(["car"])[0])
    assert not draw_boxes(BLACK, [], []).any()


@given(st.text(min_size=1).map("new {}".format))
def test_road_users_are_unlike_each_other_and_any_new_class(name):
    colors = lab([*USERS, name])
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(colors, 2)) > 28
    assert colors[:, 0].min() > 40, "too dark to see at night"


@given(st.lists(st.tuples(*[COORDINATE] * 4), min_size=1, max_size=30))
def test_captions_stay_in_the_picture_and_never_cover_each_other(boxes):
    texts = written(lambda: draw_boxes(BLACK, boxes, ["bus"] * len(boxes), ["bus 0.99"] * len(boxes)))
    assert texts[0][0] == "bus 0.99"
    assert all(x1 >= 0 and y1 >= 0 and x2 <= 320 and y2 <= 240 and y2 - y1 >= 9 for _, (x1, y1, x2, y2) in texts)
    for (_, a), (_, b) in itertools.combinations(texts, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_the_domain_and_the_surest_detection_keep_their_captions_in_a_crowd():
    crowd = [Detection("car", score / 20, (0, 0, 9, 9)) for score in range(20)] + [Detection("bus", 1, (0, 0, 90, 40))]
    prediction = Prediction("night", True, version="1", classes=("car", "bus"), detections=crowd)
    assert [text for text, _ in written(lambda: annotate(BLACK, prediction))][:2] == ["night (unknown)", "bus 1.00"]


def test_letters_beyond_latin_are_drawn_as_themselves():
    one, other = (draw_boxes(BLACK, [(20, 30, 50, 55)], ["car"], [caption]) for caption in ("ночь", "день"))
    assert not np.array_equal(one, other)
