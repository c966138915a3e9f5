"""A device that computes on the CPU and is as strict as CUDA about where a tensor lives.

Within `pretend_gpu()`, a tensor's place is a note on its storage, which views and parameters
share. It shows code that mixes devices, reads a copy before it has arrived, or makes the host wait.
Kernels, their rounding, the order of streams and compilation are beyond it.
"""

import threading
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
import torch._dynamo  # with torchvision, it must see the real Generator when it is imported
import torchvision.transforms.v2  # noqa: F401
from torch.overrides import TorchFunctionMode

CUDA = torch.device("cuda", 0)
_ATTRIBUTES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_UNWATCHED = {"__set__", "device", "_has_compatible_shallow_copy_type"}
_READS = {"item", "tolist", "equal", "nonzero", "bincount"}
_READS |= {f"__{kind}__" for kind in ("bool", "int", "float", "index")}
_Generator, _autocast, _thread_run = torch.Generator, torch.autocast, threading.Thread.run


class DeviceError(RuntimeError):
    pass


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        return _tensors(list(value.values()))
    return [t for one in value for t in _tensors(one)] if isinstance(value, list | tuple) else []


def _resident(tensor):
    return hasattr(tensor.untyped_storage(), "on_cuda")


def _place(value):
    for tensor in _tensors(value):
        tensor.untyped_storage().on_cuda = True
    return value


def _names_cuda(device):
    return torch.device(device).type == "cuda"


class _CudaGenerator(_Generator):
    pass


class _EitherKind(type):
    def __instancecheck__(cls, value):
        return isinstance(value, _Generator)

    def __call__(cls, device="cpu"):
        return _CudaGenerator() if _names_cuda(device) else _Generator()


class _Graph(list):
    """It repeats the operations that were captured, on the memory that they had then."""

    @torch.inference_mode()
    def replay(self):
        for function, args, kwargs, results in self:
            for old, new in zip(results, _tensors(function(*args, **kwargs)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class Gpu:
    """It also stands for every stream and event."""

    device = CUDA

    def __init__(self):
        self.waits = []
        """The operations for which the host would have waited."""
        self.operations = []
        """Those that give a tensor on the device."""
        self.in_transit = []
        self.of_thread = threading.local()

    @contextmanager
    def capture(self, graph, **_):
        self.of_thread.graph = graph
        try:
            yield
        finally:
            self.of_thread.graph = None

    def synchronize(self, *_):
        while self.in_transit:
            target, content = self.in_transit.pop()
            target.copy_(content)

    def wait_stream(self, _):
        pass

    record = wait_stream


class _Rules(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name in _UNWATCHED:
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name in ("to", "cpu", "cuda"):
            return self._move(args[0], args[1:] if name == "to" else (name,), kwargs)
        if name in ("__get__", "__deepcopy__", "_parse_to"):
            return self._look(name, function, args, kwargs)
        return self._compute(name, function, args, kwargs)

    def _look(self, name, function, args, kwargs):
        if not (args and isinstance(args[0], torch.Tensor) and _resident(args[0])):
            return function(*args, **kwargs)
        if name == "_parse_to":
            return function(CUDA, args[0].dtype, **kwargs)
        attribute = getattr(getattr(function, "__self__", None), "__name__", None)
        if attribute in _ATTRIBUTES:
            return _ATTRIBUTES[attribute]
        return _place(function(*args, **kwargs))  # such as a gradient, which C++ has made

    def _move(self, tensor, where, options):
        copy = options.pop("copy", False)
        if where and isinstance(where[0], torch.Tensor):
            where = (CUDA if _resident(where[0]) else "cpu", where[0].dtype)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*where, **options)
        if tensor.is_meta or str(device) == "meta":
            return tensor.to(*where, **options)
        arrives = _resident(tensor) if device is None else _names_cuda(device)
        travels, layout = arrives != _resident(tensor), layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or travels, memory_format=layout)
        self._gpu.operations += ["to"] * travels
        if travels and not non_blocking:
            self._gpu.waits.append("to")
        elif travels and not arrives:
            self._gpu.in_transit.append((result, result.clone()))
            result.fill_(1)
        return _place(result) if arrives else result

    def _compute(self, name, function, args, kwargs):
        given = _tensors([args, kwargs])
        on_host = [tensor for tensor in given if not _resident(tensor)]
        lands = involved = len(on_host) < len(given)
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is not None and (lands := _names_cuda(kwargs["device"])):
            kwargs["device"] = "cpu"
            if self._gpu.fault:
                raise self._gpu.fault
        if not any(tensor.is_meta for tensor in given):
            _check_generators(name, [*args, *kwargs.values()], lands)
        if involved and name in ("numpy", "__array__"):
            if not kwargs.get("force"):
                raise DeviceError("NumPy cannot have a tensor that is on the GPU")
            self._gpu.waits.append(name)
            return function(*args, **kwargs).copy()
        waits = (involved and name in _READS) or (lands and name in ("tensor", "as_tensor"))
        if name == "copy_":
            waits, lands = involved and on_host, False
        elif name in ("__getitem__", "__setitem__"):
            waits, lands = _check_indexing(*args), _resident(args[0])
        elif involved and on_host:
            _check_mixing(name, args, on_host)
        if name.startswith("_fused_adam"):
            _check_layouts(args)
        self._gpu.waits += [name] if waits else []
        if waits and self._gpu.asked.get("sync") == ("warn",):
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        result = function(*args, **kwargs)
        if lands and _tensors(result):
            self._gpu.operations.append(name)
        if (graph := getattr(self._gpu.of_thread, "graph", None)) is not None:
            if waits:
                raise DeviceError(f"{name} waits for the device, which a graph cannot")
            held = {key: _as_it_is(one) for key, one in kwargs.items()}
            graph.append((function, [*map(_as_it_is, args)], held, _tensors(result)))
        if lands:
            _place([new for new in _tensors(result) if not any(new is old for old in on_host)])
        return result


def _as_it_is(value):
    """A weight may later be given other memory, which a graph does not follow."""
    return value.detach() if isinstance(value, torch.Tensor) else value


def _check_generators(name, arguments, on_gpu):
    for one in arguments:
        if isinstance(one, _Generator) and isinstance(one, _CudaGenerator) != on_gpu:
            raise DeviceError(f"{name} has another device's generator")


def _check_indexing(tensor, index, value=None):
    """Returns whether the host has to wait, as it does to learn how much a mask selects."""
    indices = [one for one in _tensors(index) if one.ndim]
    if not _resident(tensor) and any(map(_resident, indices)):
        raise DeviceError("a tensor on the CPU is indexed by one on the GPU")
    if indices and any(v.ndim and _resident(v) != _resident(tensor) for v in _tensors(value)):
        raise DeviceError("values are put in from another device")
    return any(_resident(one) and one.dtype == torch.bool for one in indices)


def _check_mixing(name, args, on_host):
    """Most operations take a lone number from the CPU, and nothing larger."""
    changes_host = name.endswith("_") and name[0] != "_" and not _resident(args[0])
    strict = name.startswith(("_fused", "cat", "stack", "equal"))
    if changes_host or strict or any(tensor.ndim for tensor in on_host):
        raise DeviceError(f"{name} mixes devices")


def _check_layouts(args):
    for together in zip(*args[:4], strict=True):
        strides = {tuple(t.stride(n) for n in range(t.ndim) if t.size(n) > 1) for t in together}
        if len(strides) > 1:
            raise DeviceError("a weight, its gradient and its moments are laid out differently")


@contextmanager
def pretend_gpu(fault=None):
    """Threads that start within it have the device too. With a `fault`, any use of it raises that.

    What is asked of CUDA's kernels is noted in `asked`, and not done: it would change the CPU's.
    """
    gpu = Gpu()
    gpu.fault, gpu.asked = fault, {}

    def noting(name):
        return lambda *given, **options: gpu.asked.update({name: (*given, *options.items())})

    def run_thread(thread):
        with _Rules(gpu):
            _thread_run(thread)

    replaced = {
        "threading.Thread.run": run_thread,
        "torch.Generator": _EitherKind("Generator", (), {}),
        "torch.autocast": lambda _, *args, **kwargs: _autocast("cpu", *args, **kwargs),
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda.is_bf16_supported": lambda **_: True,
        "torch.cuda.get_device_name": lambda _: "Pretend",
        "torch.use_deterministic_algorithms": noting("determinism"),
        **{
            f"torch.backends.cuda.enable_{k}_sdp": noting(k)
            for k in ("flash", "mem_efficient", "cudnn")
        },
        "torch.cuda.mem_get_info": lambda _: (2**33, 2**33),
        "torch.cuda.set_sync_debug_mode": noting("sync"),
        "torch.cuda.CUDAGraph": _Graph,
        "torch.cuda.graph": gpu.capture,
        "torch.Tensor.record_stream": lambda *_: None,
        "torch.cuda.stream": nullcontext,
        "torch.cuda.synchronize": gpu.synchronize,
        **{f"torch.cuda.{n}": lambda *_, **__: gpu for n in ("Stream", "Event", "current_stream")},
    }
    with ExitStack() as stack:
        for target, replacement in replaced.items():
            stack.enter_context(mock.patch(target, replacement))
        with _Rules(gpu):
            yield gpu
