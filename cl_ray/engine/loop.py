"""The one training loop."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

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
    checkpoint = Checkpoint(session.file(f"checkpoint {stage}".strip() + ".safetensors"), state, optimizer)
    done = resumed_from = checkpoint.resume()
    model = DistributedDataParallel(objective, find_unused_parameters=True) if session.workers > 1 else objective
    milestones = {schedule.steps * part // SCORES_PER_RUN for part in range(1, SCORES_PER_RUN)}
    losses: deque[float] = deque(maxlen=20)
    saved = time.monotonic()

    for batch in stream(batches, range(done, schedule.steps), session):
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate(done) * group["boost"]
        with hardware.autocast():
            loss = model(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(objective.parameters(), MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        done += 1
        if average:
            # The window is the last tenth of the steps so far, so it suits a run of any length.
            update = get_ema_multi_avg_fn(decay=max(0.0, 1 - 10 / done))
            update(list(average.values()), [weights[name] for name in average], done)

        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise ClRayError(f"the loss became {losses[-1]} at step {done}. Lower train.lr from {schedule.lr}.")
        if session.rank == 0 and time.monotonic() - saved >= session.checkpoint_seconds:
            checkpoint.save(done)
            saved = time.monotonic()
        session.report(done, schedule.steps, losses[-1], stage)
        if score and session.on_score and done in milestones:
            with _swapped(weights, average):
                session.on_score(done / schedule.steps, score())
            objective.train()
        if schedule.stop_below and len(losses) == losses.maxlen and fmean(losses) < schedule.stop_below:
            break

    if stage and session.rank == 0:
        checkpoint.save(done)
    for name, weight in average.items():
        weights[name].copy_(weight)
    objective.eval()
    return {"steps": done, "resumed_from": resumed_from} | ({"loss": fmean(losses)} if losses else {})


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
