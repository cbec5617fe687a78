"""Every use of a private or experimental torch API. Review this file for each new release of torch."""

import contextlib
import functools
import hashlib
import logging
import threading
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch._dynamo.exc import RestartAnalysis, unimplemented
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables import TensorVariable
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["RestartAnalysis"]

mark_static_address = torch._dynamo.mark_static_address


def silence_missing_gpu_warnings() -> None:
    """A CUDA build of torch logs them as Inductor imports these modules."""
    for name in ("flop_counter", "cpp_extension"):
        logging.getLogger(f"torch.utils.{name}").setLevel(logging.ERROR)


def require_cpp_compiler() -> None:
    """Raises `RuntimeError` now, where torch would raise after ten seconds of tracing."""
    from torch._inductor.cpp_builder import get_cpp_compiler

    get_cpp_compiler()


@functools.cache
def start_compiler_checks() -> None:
    """Before its first graph, Inductor compiles a test program for each instruction set. This starts them earlier."""
    silence_missing_gpu_warnings()
    from torch._inductor import codecache, cpu_vec_isa  # noqa: F401 (the thread must not race this one to import it)

    def run_checks() -> None:
        with contextlib.suppress(Exception):  # the first update repeats a check that failed, and reports it
            cpu_vec_isa.valid_vec_isa_list()

    threading.Thread(target=run_checks, daemon=True).start()


def compile_with_inductor(graph: torch.fx.GraphModule, inputs: list[Any], cuda: bool) -> Any:
    from torch._inductor.compile_fx import compile_fx

    options = {
        "fallback_random": True,  # the same noise as in eager mode, and faster to sample
        "size_asserts": False,
        "pattern_matcher": False,  # it would merge each bias into its matrix multiplication, which copies it first
        "cpp.vec_exp_u20": True,  # an inline exp, accurate to 2 units in the last place
        "compile_threads": 1,  # avoids a pool of idle processes
        "triton.cudagraphs" if cuda else "cpp_wrapper": True,
    }
    return compile_fx(graph, inputs, config_patches=options)


@functools.cache
def configure_dynamo() -> None:
    config = torch._dynamo.config
    config.trace_autograd_ops = True  # one graph for the forward pass, the backward pass and the optimizer step
    # By default, Dynamo notices neither a hook that is added later nor a parameter that is frozen later.
    config.skip_nnmodule_hook_guards = config.skip_tensor_guards_with_matching_dict_tags = False

    from torch._dynamo.variables.base import Method

    trace_backward = TensorVariable.tp_methods["backward"].handler

    def trace_backward_if_safe(loss: TensorVariable, translator: Any, *args: Any, **kwargs: Any) -> Any:
        """Torch 2.16 would skip `backward` after a graph break that follows the forward pass, and gradient hooks."""
        inputs = [arg.example for arg in translator.output.graphargs if torch.is_tensor(arg.example)]
        if any(each.grad_fn for each in inputs) or has_gradient_hooks(inputs):
            unimplemented(gb_type="Untraceable backward()", context="", explanation="It runs eagerly.", hints=[])
        return trace_backward(loss, translator, *args, **kwargs)

    TensorVariable.tp_methods["backward"] = Method(trace_backward_if_safe)


def is_untouched_since_entry(entry_code: types.CodeType, objects: list[Any]) -> bool:
    """While tracing: whether the current graph starts at `entry_code`, and has accessed none of `objects`."""
    translator = InstructionTranslator.current_tx()
    tracked_ids = translator.output.side_effects.id_to_variable
    return translator.f_code is entry_code and not any(id(each) in tracked_ids for each in objects)


def has_custom_step(optimizer: torch.optim.Optimizer) -> bool:
    """Whether `step` has hooks, or a wrapper other than the one with which a scheduler tracks its calls."""
    hooks = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    wrapped = "step" in vars(optimizer) and not hasattr(optimizer.step, "_wrapped_by_lr_sched")
    return wrapped or any((*hooks, _global_optimizer_pre_hooks, _global_optimizer_post_hooks))


def has_gradient_hooks(tensors: Iterable[torch.Tensor]) -> bool:
    """Dynamo has no guard for these."""
    return any(tensor._backward_hooks or tensor._post_accumulate_grad_hooks for tensor in tensors)


def mark_step_called(optimizer: torch.optim.Optimizer) -> None:
    """Without this, a scheduler warns that it was stepped before its optimizer."""
    vars(optimizer)["_opt_called"] = True


def get_cache_directory() -> Path:
    return Path(cache_dir(), "trot")


def hash_graph(module: nn.Module, example_input: torch.Tensor) -> str:
    """Identifies a module's operations, constants, and weight names and shapes, but not the weights' values."""
    tensors = [("input", example_input), *module.named_parameters(), *module.named_buffers()]
    names = {id(tensor): name for name, tensor in tensors}
    calls: list[Any] = [torch.__version__]

    def describe(tensor: torch.Tensor) -> tuple[Any, ...]:
        return names.get(id(tensor)) or tensor.tolist(), tensor.shape, tensor.dtype

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            calls.append((str(function), tree_map_only(torch.Tensor, describe, (args, kwargs))))
            result = function(*args, **(kwargs or {}))
            tensors.append(("", result))  # keeps its id from being reused
            names.update({id(each): f"{len(calls)}.{index}" for index, each in enumerate(tree_leaves(result))})
            return result

    with Recorder():
        module(example_input)
    return hashlib.sha256(repr(calls).encode()).hexdigest()
