"""Each part of a model as its graphs in a folder, and the JSON that says how to feed and read them."""

from pathlib import Path
from typing import Any

from torch import nn

from cl_ray.experts import boxes
from cl_ray.exporting import graphs
from cl_ray.exporting.tracing import free_sizes, trace
from cl_ray.inference.model import Model
from cl_ray.resizing import round_up
from cl_ray.routers.autoencoder import AutoencoderRouter
from cl_ray.routers.statistics import StatisticsRouter
from cl_ray.store import Network

Json = dict[str, Any]
BOX_LIMITS = {
    "confidence": boxes.CONFIDENCE,
    "nms_iou": boxes.NMS_IOU,
    "most_candidates": boxes.MOST_CANDIDATES,
    "most_detections": boxes.MOST_DETECTIONS,
}


def write_router(model: Model, folder: Path) -> Json | None:
    router, file, size = model.routing.router, "router.onnx", None
    if router is None:
        return None
    if isinstance(router, StatisticsRouter):
        trace(graphs.StatisticsGraph(router), folder / file, [size := router.extractor.size], {"distances": ()})
    else:
        assert isinstance(router, AutoencoderRouter)
        trace(graphs.AutoencoderGraph(router), folder / file, free_sizes(), {"distances": ()})
    thresholds = dict(zip(router.domains, router.thresholds.tolist(), strict=True))
    return {"kind": model.manifest.router.kind, "file": file, "size": size, "thresholds": thresholds}


def write_expert(model: Model, domain: str, folder: Path) -> Json:
    expert, file = model.expert(domain), f"experts/{domain}.onnx"
    described: Json = {"version": model.domains[domain].id, "classes": expert.classes}
    if model.task == "segmentation":
        return described | {"segmenter": _write_segmenter(expert, folder, file)}
    own, hosts = (expert.expert, expert.hosts) if model.new_classes else (expert, [])  # type: ignore[attr-defined]
    guests: list[Network] = next((guests for _, host, guests in hosts if host is own), [])
    detectors = [_write_detector(own, [{"classes": own.classes}, *_specialists(expert, guests, folder)], folder, file)]
    for number, (_, host, guests) in enumerate((entry for entry in hosts if entry[1] is not own), 1):
        heads = _specialists(expert, guests, folder)
        detectors.append(_write_detector(host, heads, folder, f"pinned/{domain}/{number}.onnx"))
    return described | {"detectors": detectors}


def _write_segmenter(expert: Any, folder: Path, file: str) -> Json:
    from cl_ray.experts.segmentation.expert import LARGEST_LOGITS

    graph, outputs = graphs.SegmentationGraph(expert), {"mask": ("high", "wide"), "logits": (None, "rows", "columns")}
    if not expert.long_side:
        trace(graph, folder / file, free_sizes(), outputs)
        return {"file": file, "long_side": None}
    trace(graph, folder / file, free_sizes(stride := expert.segmenter.stride), outputs, with_mask_size=True)
    return {"file": file, "long_side": expert.long_side, "stride": stride, "largest_mask": LARGEST_LOGITS}


def _write_detector(expert: Any, heads: list[Json], folder: Path, file: str) -> Json:
    from cl_ray.experts.faster_rcnn import STRIDE, FasterRcnnExpert

    graph: nn.Module
    if isinstance(expert, FasterRcnnExpert):
        graph, stride = graphs.FasterRcnnGraph(expert), STRIDE
        # It works out its pyramid's scales from the first image that it meets, so that must be of a real size.
        long, short = (round_up(side, stride) for side in (expert.long_side, expert.long_side // 2))
        sizes = (long, short), (short, long)
    else:
        graph, stride = graphs.YoloGraph(expert, "arbitration" not in heads[0]), max(expert.detector.head.strides)
        sizes = free_sizes(stride)
    outputs = {f"{part}_{i}": (f"candidates_{i}",) for i in range(len(heads)) for part in boxes.Found._fields}
    trace(graph, folder / file, sizes, outputs)
    return {"file": file, "long_side": expert.long_side, "stride": stride, "heads": heads}


def _specialists(expert: Any, networks: list[Network], folder: Path) -> list[Json]:
    return [
        {
            "classes": n.classes,
            "arbitration": expert.rules[n.classes].to_json(),
            "embedder": _write_embedder(expert, n.embedder, folder),
        }
        for n in networks
    ]


def _write_embedder(expert: Any, weights: str | None, folder: Path) -> Json | None:
    from cl_ray.experts.arc.second_look import CROP

    if weights is None:
        return None
    if not (folder / (file := f"embedders/{weights[:12]}.onnx")).exists():
        trace(graphs.EmbedderGraph(expert.embedders[weights]), folder / file, [CROP], {"embedding": ()})
    return {"file": file, "size": CROP}
