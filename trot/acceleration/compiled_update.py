"""Compiles a script's `update` without changing what it computes."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from trot.acceleration import torch_internals
from trot.acceleration.mixed_precision import MatmulPrecision
from trot.acceleration.traceable_adam import TraceableAdam
from trot.config.run_args import RunArgs
from trot.utils.console import print_message

Update = Callable[..., dict[str, torch.Tensor]]

MIN_UPDATES_TO_COMPILE = 20_000


def accelerate(update: Update, args: RunArgs) -> AcceleratedUpdate:
    """Applies `--compile` and `--precision` to `update`, a method of the object that holds the optimizers."""
    return AcceleratedUpdate(update, args)


def should_compile(args: RunArgs) -> bool:
    # The flags decide, and never a timing, because compiled and eager updates round differently.
    return args.planned_updates >= MIN_UPDATES_TO_COMPILE if args.compile is None else args.compile


class AcceleratedUpdate:
    call_count = 0  # of all instances; a run counts its updates as the increase during its steps

    def __init__(self, update: Update, args: RunArgs) -> None:
        self.eager, self.cuda = update, args.cuda
        self.attributes: dict[str, Any] = getattr(getattr(update, "__self__", None), "__dict__", {})
        networks = [each for each in self.attributes.values() if isinstance(each, torch.nn.Module)]
        self.precision = MatmulPrecision(args, networks)  # a script may enter it too, to round as its update does
        self.use_compiled = should_compile(args)
        self.compiled: Update | None = None
        self.adams: dict[Any, TraceableAdam] = {}
        self.traced_params: set[torch.Tensor] = set()

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
        AcceleratedUpdate.call_count += 1
        if self.use_compiled and self.compiled is None:
            self.compile()
        optimizers = [each for each in self.attributes.values() if isinstance(each, torch.optim.Optimizer)]
        if self.use_compiled:
            params = [group["params"] for optimizer in optimizers for group in optimizer.param_groups]
            if not torch_internals.has_gradient_hooks(itertools.chain(self.traced_params, *params)):
                return self.call_compiled(optimizers, args, kwargs)
        with self.precision:
            return self.eager(*args, **kwargs)

    def compile(self) -> None:
        if not self.cuda:
            torch_internals.silence_missing_gpu_warnings()
            try:
                torch_internals.require_cpp_compiler()
            except RuntimeError as error:
                return self.disable_compilation(error)
        print_message(
            "Compiling the update: a minute or two the first time for this network, and then about ten seconds."
        )
        torch_internals.configure_dynamo()
        self.compiled = torch.compile(self.eager, backend=self.compile_graph)

    def compile_graph(self, graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Any:
        self.precision.rewrite_graph(graph, inputs)
        self.traced_params |= {each for each in inputs if isinstance(each, torch.nn.Parameter)}
        try:
            return torch_internals.compile_with_inductor(graph, inputs, self.cuda)
        except torch_internals.RestartAnalysis:
            raise
        except Exception as error:  # part of the update may have run already, so this call must continue
            if self.use_compiled:
                self.disable_compilation(error)
            return graph.forward

    def disable_compilation(self, error: BaseException) -> None:
        reason = str(error).strip().partition("\n")[0][:100]
        print_message(f"Running uncompiled, which is slower: compiling failed ({reason}).")
        self.use_compiled = False

    def call_compiled(self, optimizers: list[Any], args: Any, kwargs: Any) -> dict[str, torch.Tensor]:
        assert self.compiled
        self.adams = {
            each: self.adams.get(each) or TraceableAdam(each, self.eager.__code__)
            for each in optimizers
            if type(each) in (torch.optim.Adam, torch.optim.AdamW)
        }
        for adam in self.adams.values():
            adam.install()
        try:
            if self.cuda:
                torch.compiler.cudagraph_mark_step_begin()
            with self.precision.configure_kernels():
                results = self.compiled(*args, **kwargs)
        finally:
            for adam in self.adams.values():
                adam.uninstall()
        if self.cuda:  # the next replay of a CUDA graph overwrites its outputs
            return {tag: torch.as_tensor(value).clone() for tag, value in results.items()}
        return results
