"""A GPU for machines that have none: CPU tensors that are marked as CUDA's, and held to its rules about devices.

It catches a tensor left on the wrong device. It says nothing about kernels, memory or speed.
"""

import warnings
import weakref
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import DataLoader

from cl_ray.core.hardware import Hardware

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
COSTLY = {"convolution", "convolution_backward", "conv2d", "mm", "addmm", "bmm", "linear"}


class PretendedGpu:
    hardware = Hardware("cuda:0")

    def __init__(self):
        self.waits = 0
        """How often Python has read a value from it."""
        self._storages = weakref.WeakSet()

    def holds(self, tensor):
        return tensor.untyped_storage() in self._storages

    def place(self, tensor, on_gpu=True):
        (self._storages.add if on_gpu else self._storages.discard)(tensor.untyped_storage())
        return tensor


class Operators(TorchDispatchMode):
    """An operator's tensors must be on one device, and so is its result."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, holds = operator.overloadpacket.__name__, self.gpu.holds
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        on_gpu = name != "copy_" and any(map(holds, inputs))
        takes_cpu_indices = name in ("index", "index_put", "index_put_") and holds(args[0])
        if on_gpu and not takes_cpu_indices and any(tensor.ndim and not holds(tensor) for tensor in inputs):
            raise RuntimeError(f"{operator} was given tensors on both cuda and cpu")
        result = _quickly(operator, inputs, args, kwargs or {})
        for leaf in tree_leaves(result) if on_gpu else ():
            if isinstance(leaf, Tensor):
                self.gpu.place(leaf)
        return result


def _quickly(operator, inputs, args, kwargs):
    """Most CPUs emulate half precision slowly, so the costly operators compute in fp32, and round."""
    dtypes = {tensor.dtype for tensor in inputs}
    if operator.overloadpacket.__name__ not in COSTLY or dtypes not in ({torch.bfloat16}, {torch.float16}):
        return operator(*args, **kwargs)
    result = operator(*tree_map_only(Tensor, Tensor.float, args), **kwargs)
    return tree_map_only(Tensor, lambda tensor: tensor.to(inputs[0].dtype), result)


class Functions(TorchFunctionMode):
    """Where a tensor says that it is, and the ways in which it moves."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, holds = dict(kwargs or {}), self.gpu.holds
        if function == Tensor.device.__get__:
            return GPU if holds(args[0]) else CPU
        if function == Tensor.is_cpu.__get__:
            return not holds(args[0])
        if function in (Tensor.numpy, Tensor.__array__) and holds(args[0]):
            raise TypeError("numpy() was called on a cuda tensor")
        if function in (Tensor.item, Tensor.tolist, Tensor.__bool__, Tensor.__float__) and holds(args[0]):
            self.gpu.waits += 1
        if function in (Tensor.to, Tensor.cpu, Tensor.type_as):
            return self._move(function, *args, **kwargs)
        if kwargs.get("device") is not None and function is not torch._C._nn._parse_to:
            made = function(*args, **{**kwargs, "device": CPU} if "cuda" in str(kwargs["device"]) else kwargs)
            return self._placed(made, "cuda" in str(kwargs["device"])) if isinstance(made, Tensor) else made
        return function(*args, **kwargs)

    def _move(self, function, tensor, *args, device=None, **kwargs):
        goal = next((each for each in (*args, device) if isinstance(each, str | torch.device | Tensor)), tensor)
        on_gpu = function is not Tensor.cpu and (
            self.gpu.holds(goal) if isinstance(goal, Tensor) else "cuda" in str(goal)
        )
        args = [CPU if isinstance(each, str | torch.device) else each for each in args]
        return self._placed(function(tensor, *args, **kwargs), on_gpu)

    def _placed(self, tensor, on_gpu):
        if on_gpu == self.gpu.holds(tensor):
            return tensor
        return self.gpu.place(tensor.clone(), on_gpu)


def _loader_in_this_process(dataset, batch_size, sampler, **background):
    return DataLoader(dataset, batch_size=batch_size, sampler=sampler)


@contextmanager
def pretend_gpu(bf16=True):
    """Only this thread is held to the rules."""
    gpu, autocast = PretendedGpu(), torch.autocast.__init__

    def autocast_on_the_cpu(self, device_type, *arguments, **options):
        autocast(self, "cpu", *arguments, **options)

    patches = {
        "torch.cuda.is_bf16_supported": lambda **_: bf16,
        "torch.cuda.get_device_name": lambda device: "Pretended GPU",
        "torch.autocast.__init__": autocast_on_the_cpu,
        "cl_ray.engine.batches.DataLoader": _loader_in_this_process,
    }
    with ExitStack() as stack:
        for name, replacement in patches.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*CUDA is not available")
        with Functions(gpu), Operators(gpu):
            yield gpu
