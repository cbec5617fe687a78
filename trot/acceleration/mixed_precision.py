"""Faster matrix multiplications: bf16 between wide hidden layers, and the faster of torch's two fp32 libraries."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from trot.config.run_args import RunArgs

MIN_BF16_WIDTH = 128  # below this, the casts cost more than they save
MIN_ONEDNN_WIDTH = 256  # below this, oneDNN's call overhead outweighs its faster fp32


def uses_bf16(args: RunArgs) -> bool:
    if args.precision != "auto":
        return args.precision == "bf16"
    return not args.cuda and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def find_bf16_weights(network: nn.Module, hidden_widths: set[int]) -> Iterator[Tensor]:
    """Only wide hidden layers qualify. Autocast would also round a critic's output, from 300.9 to 300."""
    if isinstance(network, nn.ModuleList):  # such as two critics, each with an output layer
        for each in network:
            yield from find_bf16_weights(each, hidden_widths)
        return
    for layer in [module for module in network.modules() if type(module) is nn.Linear][:-1]:
        if layer.out_features in hidden_widths and min(layer.weight.shape) >= MIN_BF16_WIDTH:
            yield layer.weight


def compute_linear(input: Any, weight: Any, bias: Any, in_bf16: bool, has_one_output: bool = False) -> Any:
    """`F.linear` of tensors or of graph proxies. The bias is added separately, so that it fuses with the activation."""
    # Torch's cache rejects a method call on an intermediate proxy, so `type_as` and `sum` are called as functions.
    if in_bf16:
        output = torch.ops.aten.type_as(F.linear(input.bfloat16(), weight.bfloat16()), input)
    else:
        output = torch.sum(input * weight[0], -1, keepdim=True) if has_one_output else F.linear(input, weight)
    return output if bias is None else output + bias


class Bf16Mode(TorchFunctionMode):
    """In eager mode, computes `F.linear` in bf16 for `weights`, without modifying the modules that own them."""

    def __init__(self, weights: set[Tensor]) -> None:
        self.weights = weights

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and len(args) == 3 and args[1] in self.weights:
            return compute_linear(args[0], args[1], args[2], in_bf16=True)
        return function(*args, **(kwargs or {}))


class MatmulPrecision:
    """A context manager that applies the run's precision to `networks`."""

    def __init__(self, args: RunArgs, networks: list[nn.Module]) -> None:
        widths = set(itertools.chain(*args.layer_widths.values()))
        candidates = networks if uses_bf16(args) else []
        self.bf16_weights = {weight for network in candidates for weight in find_bf16_weights(network, widths)}
        # oneDNN's fp32 is twice as fast as MKL's on AMD, and permitting bf16 is the only setting that selects it.
        # It uses that permission only with Intel's AMX, so the results are still full fp32. On Intel, MKL is faster.
        capabilities = torch.cpu.get_capabilities()
        is_intel = capabilities.get("amx_bf16") or "Intel" in capabilities.get("cpu_name", "")
        supported = capabilities.get("avx512_bw") and not is_intel and not args.cuda
        self.use_onednn = supported and max(widths) >= MIN_ONEDNN_WIDTH
        self.matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        self.previous_precision = self.matmul.fp32_precision

    @contextlib.contextmanager
    def configure_kernels(self) -> Iterator[None]:
        torch.set_flush_denormal(True)  # weight decay and dead units produce denormals, which are slow on a CPU
        if self.use_onednn:
            self.matmul.fp32_precision = "bf16"
        try:
            yield
        finally:
            if self.use_onednn:
                self.matmul.fp32_precision = self.previous_precision
            torch.set_flush_denormal(False)

    def rewrite_graph(self, module: fx.GraphModule, inputs: list[Tensor]) -> None:
        """The compiled equivalent of entering this object."""
        graph, tracer = module.graph, fx.proxy.GraphAppendingTracer(module.graph)
        values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in graph.find_nodes(op="call_function", target=F.linear):
            if len(node.args) == 3 and (weight := values.get(node.args[1])) is not None:
                with graph.inserting_before(node):
                    input, proxy, bias = fx.map_arg(node.args, lambda arg: fx.Proxy(arg, tracer))
                    output = compute_linear(input, proxy, bias, weight in self.bf16_weights, weight.shape[:-1] == (1,))
                node.replace_all_uses_with(output.node, propagate_meta=True)  # torch's cache requires the metadata
                graph.erase_node(node)
        module.recompile()

    def __enter__(self) -> None:
        self.contexts = contextlib.ExitStack()
        self.contexts.enter_context(self.configure_kernels())
        if self.bf16_weights:
            self.contexts.enter_context(Bf16Mode(self.bf16_weights))

    def __exit__(self, *_: object) -> None:
        self.contexts.close()
