"""The one training loop."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from cl_ray.core.errors import ClRayError
from cl_ray.core.tensors import channels_last
from cl_ray.engine.batches import Batches, stream
from cl_ray.engine.checkpoints import Checkpoint
from cl_ray.engine.jobs import Session
from cl_ray.engine.schedule import Schedule

MAX_GRADIENT_NORM = 10.0
SCORES_PER_RUN = 4
STEPS_PER_LOOK = 10
"""Reading a loss makes the processor wait for the GPU, so there they are read together."""


def fit(
    objective: nn.Module,
    batches: Batches,
    schedule: Schedule,
    session: Session,
    *,
    stage: str = "",
    score: Callable[[], float] | None = None,
) -> dict[str, float]:
    """Minimise `objective(batch)`, resuming from the job's checkpoint. `stage` tells apart a job's several fits."""
    hardware = session.hardware if schedule.mixed_precision else session.hardware.in_fp32()
    channels_last(objective, hardware.device)
    optimizer = schedule.build(objective)
    weights = _changing_state(objective.train())
    average = {
        name: weight.clone() for name, weight in weights.items() if schedule.average and weight.is_floating_point()
    }
    state = weights | {f"average/{name}": weight for name, weight in average.items()}
    # Small gradients vanish in fp16 unless the loss is scaled up. A step that overflows is skipped.
    scaler = torch.GradScaler(hardware.device.type, init_scale=2**10, enabled=hardware.dtype == torch.float16)
    checkpoint = Checkpoint(session.file(f"checkpoint {stage}".strip() + ".safetensors"), state, optimizer, scaler)
    done = resumed_from = checkpoint.resume()
    model = DistributedDataParallel(objective, find_unused_parameters=True) if session.workers > 1 else objective
    milestones = {schedule.steps * part // SCORES_PER_RUN for part in range(1, SCORES_PER_RUN)}
    looks = {done + 1, schedule.steps, *range(0, schedule.steps, 1 if hardware.is_cpu else STEPS_PER_LOOK)}
    looks |= milestones if session.on_score else set()
    losses = _Losses(schedule)
    saved = time.monotonic()

    with checkpoint:
        for batch in stream(batches, range(done, schedule.steps), session):
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate(done) * group["boost"]
            with hardware.autocast():
                loss = model(batch)
            _descend(loss, objective, optimizer, scaler)
            done += 1
            if average:
                # The window is the last tenth of the steps so far, so it suits a run of any length.
                update = get_ema_multi_avg_fn(decay=max(0.0, 1 - 10 / done))
                update(list(average.values()), [weights[name] for name in average], done)

            losses.add(done, loss)
            if done in looks:
                read = losses.read()  # First, so that a run that has diverged is never saved.
                if session.rank == 0 and time.monotonic() - saved >= session.checkpoint_seconds:
                    checkpoint.save(done)
                    saved = time.monotonic()
                for step, value in read.items():
                    session.report(step, schedule.steps, value, stage)
            if score and session.on_score and done in milestones:
                with _swapped(weights, average):
                    session.on_score(done / schedule.steps, score())
                objective.train()
            if losses.are_low_enough():
                break
        if stage and session.rank == 0:
            checkpoint.save(done)

    for name, weight in average.items():
        weights[name].copy_(weight)
    objective.eval()
    return {"steps": done, "resumed_from": resumed_from} | ({"loss": fmean(losses.recent)} if losses.recent else {})


def _descend(loss: Tensor, objective: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.GradScaler) -> None:
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(objective.parameters(), MAX_GRADIENT_NORM, foreach=True)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()


class _Losses:
    """They stay on the device until they are read."""

    def __init__(self, schedule: Schedule) -> None:
        self.recent: deque[float] = deque(maxlen=20)
        self._schedule, self._unread = schedule, dict[int, Tensor]()

    def add(self, step: int, loss: Tensor) -> None:
        self._unread[step] = loss.detach().reshape(())

    def read(self) -> dict[int, float]:
        """Those of the steps since the last reading."""
        values = dict(zip(self._unread, torch.stack(list(self._unread.values())).tolist(), strict=True))
        self._unread.clear()
        for step, value in values.items():
            if not math.isfinite(value):
                raise ClRayError(f"the loss became {value} at step {step}. Lower train.lr from {self._schedule.lr}.")
        self.recent.extend(values.values())
        return values

    def are_low_enough(self) -> bool:
        wanted = self._schedule.stop_below
        return bool(wanted and len(self.recent) == self.recent.maxlen and fmean(self.recent) < wanted)


def _changing_state(objective: nn.Module) -> dict[str, Tensor]:
    """Trained parameters and the statistics of layers in training mode: a frozen base is never saved or averaged."""
    state: dict[str, Tensor] = {name: p.data for name, p in objective.named_parameters() if p.requires_grad}
    for prefix, module in objective.named_modules():
        if module.training and getattr(module, "track_running_stats", False):
            state |= dict(module.named_buffers(prefix))
    return state


@contextmanager
def _swapped(weights: dict[str, Tensor], others: dict[str, Tensor]) -> Iterator[None]:
    own = {name: weights[name].clone() for name in others}
    for name, weight in others.items():
        weights[name].copy_(weight)
    yield
    for name, weight in own.items():
        weights[name].copy_(weight)
