import base64
import io
import itertools
import secrets
import threading
import time
from contextlib import contextmanager

import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from cl_ray.data.scenes import generate_scene
from cl_ray.store import Store
from cl_ray.store.changes import publish

KEY = "a-key-for-tests"
MARKUP = '<img src=x onerror="document.title=1">'
TURNED = Image.Exif()
TURNED[0x0112] = 6


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def frame(condition, seed=500):
    return encode(generate_scene(condition, seed).image)


def mask_of(answer):
    return np.array(Image.open(io.BytesIO(base64.b64decode(answer["mask"]))))


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.25)
    return value


def live(client):
    return {domain["name"]: domain for domain in client.get("/v1/domains").json()["domains"]}


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def republish(location, name, **network):
    """Publish a variant of a domain's expert, without training. Gives the version's id."""
    store = Store(location)
    entry = store.manifest().entries[name]
    old = store.version(entry.live)
    networks = (old.networks[0].model_copy(update=network),)
    new = old.model_copy(update={"id": secrets.token_hex(6), "networks": networks})
    publish(store, new, entry)
    return new.id


def damaged_weights(location):
    """The digest of a file that does not match it."""
    objects = Store(location).objects
    digest = objects.put(b"weights")
    with open(objects.location(digest, ".safetensors"), "ab") as file:
        file.write(b"!")
    return digest


@contextmanager
def load(client, images, clients=1, pause=0.1, **query):
    """Requests without end. Gives the list that their responses, or errors, are added to."""
    stop, responses = threading.Event(), []

    def send():
        for image in itertools.cycle(images):
            try:
                responses.append(client.post("/v1/predict", content=image, params=query))
            except Exception as error:
                responses.append(error)
            if stop.wait(pause):
                return

    threads = [threading.Thread(target=send) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield responses
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def failures(responses):
    return [getattr(r, "text", r) for r in responses if getattr(r, "status_code", None) != 200]


def choose(page, content):
    page.set_input_files("#file", {"name": "frame.png", "mimeType": "image/png", "buffer": content})
