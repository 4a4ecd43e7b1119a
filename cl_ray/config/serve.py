"""How a store is served."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from cl_ray.config.base import Location, Name, Settings


class ReplicaSettings(Settings):
    """A change to any of these redeploys the experts."""

    min_replicas: NonNegativeInt = 1
    """Of each expert, or each group that shares replicas. With 0, an idle one stops, and its next request waits."""
    max_replicas: PositiveInt = 2
    """Of each expert, or each group that shares replicas."""
    target_requests: PositiveFloat = 6
    """An expert grows when it has more requests than this for each replica, running or waiting."""
    upscale_seconds: NonNegativeFloat = 10
    """How long the load must last before an expert grows."""
    downscale_seconds: NonNegativeFloat = 60
    """How long the lull must last before it shrinks."""
    cpus: NonNegativeFloat = 0
    """Reserved for each replica. With 0, replicas share their node's cores."""
    gpus: Annotated[float, Field(ge=0, le=1)] | None = None
    """Each replica's share of a GPU; 0 means the CPU. Default: one that lets every expert grow and be replaced."""
    batch_size: PositiveInt | None = None
    """The most frames that run together. Default: 8 on a GPU, and 1 on a CPU, which gains nothing from batches."""
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    backend: Literal["auto", "torch", "openvino", "onnxruntime", "onnxruntime-int8"] = "auto"
    """What runs the networks on a CPU. `auto` is the fastest that is installed."""

    @model_validator(mode="after")
    def _replicas_are_ordered(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(f"min_replicas is {self.min_replicas}, so max_replicas cannot be {self.max_replicas}")
        return self


class ServeSettings(ReplicaSettings):
    host: str = "127.0.0.1"
    """Any address but loopback needs an API key, in the environment variable CL_RAY_API_KEY."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    """0 takes a free one."""
    routers: PositiveInt = 1
    """Replicas of the router."""
    router_gpus: Annotated[float, Field(ge=0, le=1)] = 0
    """Each router's share of a GPU. The autoencoder router gains from one; the default router is light."""
    share_from: PositiveInt = 5
    """Once this many domains have the same backbone or base, they share replicas. Fewer each have their own."""
    dedicated: tuple[Name, ...] = ()
    """Domains that always have replicas of their own, which scale with their own traffic."""
    max_requests: PositiveInt = 48
    """A router that holds this many predictions answers further ones with 503."""
    max_uploads: PositiveInt = 48
    """Bodies that a router receives at once. One more ends the one that has been silent for longest."""
    max_body_bytes: PositiveInt = 32 * 2**20
    """A larger body gets 413."""
    max_pixels: PositiveInt = 25_000_000
    """A larger image gets 413, before it is decoded."""
    timeout: PositiveFloat = 60
    """Seconds for a body to arrive, and then for its answer."""
    poll_seconds: PositiveFloat = 1
    """The time between looks at the store."""
    save_unknown: Location | None = None
    """A folder or URI for a sample of the frames that are unlike every domain."""
    save_unknown_limit: PositiveInt = 500
    """The most frames in that sample."""
