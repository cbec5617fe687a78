"""Parses a command line into a dataclass, with tyro."""

import argparse
import json
import typing
from typing import Any

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from trot.config.resolution import get_flag_names, resolve_args
from trot.config.run_args import RunArgs
from trot.config.validation import BOOLEAN_SPELLINGS, NONE_SPELLINGS, convert_fields
from trot.utils.errors import TrotError
from trot.utils.formatting import format_flag

# CleanRL's flags that no script needs: a run always saves its model, and is always deterministic on a CPU.
IGNORED_FLAGS = ("save_model", "torch_deterministic", "no_upload_model")
UNSUPPORTED_FLAGS = ("upload_model", "hf_entity")

# Values pass through tyro as text. `validation` converts them, as it does for Python callers and saved runs.
TEXT_REGISTRY = ConstructorRegistry()


@TEXT_REGISTRY.primitive_rule
def get_text_spec(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[Any] | None:
    base_type = info.type_origin or info.type
    if info.type == bool | None:  # only for --help: `parse_args` reads this flag itself
        return PrimitiveConstructorSpec(1, "or --no-compile", lambda _: None, lambda _: True, lambda flag: [str(flag)])
    if base_type not in (int, float, dict):
        return None
    return PrimitiveConstructorSpec(
        nargs=1,
        metavar="JSON" if base_type is dict else base_type.__name__.upper(),
        instance_from_str=lambda argv: argv[0],
        is_instance=lambda value: isinstance(value, dict if base_type is dict else int | float),
        str_from_instance=lambda value: [json.dumps(value)],
    )


def get_flag_name(option_name: str, cls: type) -> str:
    """The field that an option sets, such as `cuda` for --no-cuda."""
    name = option_name.removeprefix("--").replace("-", "_")
    return name if name in typing.get_type_hints(cls) else name.removeprefix("no_")


def normalize_argv(cls: type, argv: list[str]) -> list[str]:
    """Rewrites `--cuda False` as `--no-cuda` and `none` as `None`, and handles CleanRL's extra flags."""
    hints, normalized, pending = typing.get_type_hints(cls), [], argv.copy()
    while pending:
        arg = pending.pop(0)
        if not arg.startswith("--"):
            normalized.append(arg)
            continue
        option_name, has_value, value = arg.partition("=")
        name, value = get_flag_name(option_name, cls), (value if has_value else "".join(pending[:1])).lower()
        is_cleanrl_flag = name not in hints and name in (*IGNORED_FLAGS, *UNSUPPORTED_FLAGS)
        if (hints.get(name) in (bool, bool | None) or is_cleanrl_flag) and value in BOOLEAN_SPELLINGS:
            is_negated = option_name[2:].replace("-", "_") != name
            arg = format_flag(name if BOOLEAN_SPELLINGS[value] != is_negated else f"no_{name}")
        elif type(None) in typing.get_args(hints.get(name)) and value in NONE_SPELLINGS:
            arg = f"{option_name}=None"
        else:
            has_value = "="  # the next argument is not consumed
        del pending[: not has_value]
        if not is_cleanrl_flag:
            normalized.append(arg)
        elif name in UNSUPPORTED_FLAGS and arg[2:].replace("-", "_") not in IGNORED_FLAGS:
            raise TrotError(f"remove {option_name}: trot does not upload models to Hugging Face")
    return normalized


def parse_dataclass[Args](cls: type[Args], argv: list[str], **options: Any) -> Args:
    """For the arguments of a `trot` command. `options` go to `tyro.cli`."""
    argv = normalize_argv(cls, argv)
    return cls(**convert_fields(cls, vars(tyro.cli(cls, args=argv, registry=TEXT_REGISTRY, **options))))


def parse_args[Args: RunArgs](cls: type[Args], argv: list[str], description: str = "") -> Args:
    # These flags determine the other flags' defaults, so they are parsed first.
    parser = argparse.ArgumentParser(
        add_help=False, allow_abbrev=False, exit_on_error=False, argument_default=argparse.SUPPRESS
    )
    for name in ("preset", "resume", "init_from", "env_id", "num_envs"):
        parser.add_argument(
            *dict.fromkeys([format_flag(name), f"--{name}"]), type=lambda value: None if value == "None" else value
        )
    parser.add_argument("--compile", action="store_true")  # tyro would require `--compile True`
    parser.add_argument("--no-compile", "--no_compile", dest="compile", action="store_false")
    try:
        known, remaining = parser.parse_known_args(normalize_argv(cls, argv))
    except argparse.ArgumentError as error:
        raise TrotError(str(error)) from error
    description += f"\n\nPresets: {', '.join(cls.presets)}."
    default = resolve_args(cls, vars(known))
    args = tyro.cli(cls, args=remaining, default=default, description=description, registry=TEXT_REGISTRY)
    return resolve_args(cls, {name: getattr(args, name) for name in get_flag_names(cls)})
