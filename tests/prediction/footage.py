"""Videos, folders and a camera, of generated scenes."""

import functools
import http.server
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import pyarrow.parquet as pq
from PIL import Image

from cl_ray.data.scenes import generate_scene


def scene(condition, seed=0, size=(160, 128)):
    return generate_scene(condition, seed, size).image


def write_video(path, frames, rate=10, pixel_aspect=1, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", rate, options={"crf": "12", "preset": "ultrafast"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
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


@contextmanager
def live_camera(folder):
    """A loopback camera that repeats a clip for ever. It serves any other path from `folder`."""
    clip = write_video(folder / "clip.ts", [scene("day", seed) for seed in range(10)]).read_bytes()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/live"):
                return super().do_GET()
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                while True:
                    self.wfile.write(clip)

        def log_message(self, *_):
            server.requests += 1

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.requests, server.url = 0, f"http://user:hunter2@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
