"""One server for most tests: configs/serve.yaml, on loopback. Ray is imported only once `connect` has set it up."""

import shutil
import socket
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from cl_ray.data.scenes import CLASSES
from cl_ray.distributed.runtime import connect, environment
from cl_ray.serving.server import SERVE_ENVIRONMENT
from tests.serving.helpers import KEY, MARKUP, live, republish, until
from tests.stores import QUICK, learn_here

SETTINGS = {
    "cpus": 0,
    "gpus": 0,
    "max_replicas": 2,
    "target_requests": 5,
    "upscale_seconds": 2,
    "downscale_seconds": 2,
    "batch_size": 4,
    "max_requests": 12,
    "max_uploads": 12,
    "max_body_bytes": 2_000_000,
    "max_pixels": 4_000_000,
    "timeout": 240,
    "poll_seconds": 0.5,
    "save_unknown_limit": 3,
}


@pytest.fixture(scope="package")
def server(tmp_path_factory, segmentation_store, scenes):
    """Two routers before day, whose first class is named in markup, and night. `thick fog é` is staged.

    Ray is told of a GPU whether or not there is one, so a replica that took it against `gpus=0` would fail."""
    folder = tmp_path_factory.mktemp("server")
    store = shutil.copytree(segmentation_store, folder / "store")
    learn_here({"store": store, **QUICK, "domains": {"thick fog é": {"data": scenes / "fog"}}}, stage=True)
    republish(store, "day", classes=(MARKUP, *CLASSES[1:]))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    config = yaml.safe_load((Path(__file__).parents[2] / "configs/serve.yaml").read_text())
    config["http_options"] = {"host": address[0], "port": address[1]}
    config["applications"][0]["args"] |= SETTINGS | {"store": str(store), "save_unknown": str(folder / "unknown")}
    url, headers = f"http://127.0.0.1:{address[1]}", {"Authorization": f"Bearer {KEY}"}

    with (
        environment({"CL_RAY_API_KEY": KEY, **SERVE_ENVIRONMENT}),
        connect("local", num_cpus=2, num_gpus=1),
        httpx.Client(base_url=url, headers=headers, timeout=300, trust_env=False) as client,
    ):
        from ray import serve
        from ray.serve.schema import ServeDeploySchema

        serve.start(http_options=config["http_options"])
        control = serve.context._get_global_client()

        def apply():
            """What `serve deploy` has the dashboard do."""
            control.deploy_apps(ServeDeploySchema(**config))
            settled = ("RUNNING", "DEPLOY_FAILED")
            app = until(lambda: (app := serve.status().applications["cl-ray"]).status in settled and app)
            assert app.status == "RUNNING", app

        def pids(app, deployment="Expert"):
            apps = control.get_serve_details()["applications"]
            found = [a["deployments"].get(deployment) for name, a in apps.items() if name.startswith(app)]
            return {r["pid"] for d in found if d for r in d["replicas"] if r["state"] == "RUNNING"}

        apply()
        until(lambda: client.get("/healthz").status_code == 200 and live(client))
        yield SimpleNamespace(
            client=client, url=url, address=address, store=store, unknown=folder / "unknown", apply=apply, pids=pids
        )
        serve.delete("cl-ray", _blocking=False)
        until(lambda: not serve.status().applications)  # The experts go with their application.


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright's event loop runs in this thread, Serve refuses blocking calls."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Any script error, or request to another host, fails the test."""
    with browser.new_page() as page:
        page.set_default_timeout(120_000)
        errors, urls = [], []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    assert [url for url in urls if urlsplit(url).netloc != urlsplit(urls[0]).netloc] == []
