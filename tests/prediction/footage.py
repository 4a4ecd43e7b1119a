"""Videos and folders of generated scenes."""

import av
import pyarrow.parquet as pq
from PIL import Image

from cl_ray.data.scenes import generate_scene


def scene(condition, seed=0, size=(160, 128)):
    return generate_scene(condition, seed, size).image


def write_video(path, frames, rate=10, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", rate, options={"crf": "12", "preset": "ultrafast"})
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_images(folder, frames):
    """`frames` maps relative paths to pixels."""
    for name, frame in frames.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(folder / name)
    return folder


def rows(out):
    return pq.read_table(out / "predictions.parquet").to_pylist()
