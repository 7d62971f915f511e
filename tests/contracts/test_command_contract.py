"""Commands, flags, environment variables and defaults may be added, but not changed. Help text may be reworded.

Regenerate: pytest tests/contracts/test_command_contract.py --update-snapshots
"""

import typer.main

from support.snapshots import find_differences
from wince_cli.main import app

TYPE_CONSTRAINTS = ("min", "max", "exists", "file_okay", "dir_okay", "readable")


def describe_parameter(parameter):
    descriptor = parameter.type_descriptor
    return {
        "required": parameter.required,
        "default": None if parameter.default is None else str(parameter.default),
        "envvar": parameter.envvar,
        "nargs": parameter.nargs,
        "multiple": parameter.multiple,
        "negation": parameter.secondary_opts,
        "type": str(descriptor.annotation),
        "constraints": {name: getattr(descriptor.parameter_info, name) for name in TYPE_CONSTRAINTS},
    }


def describe_command(command, path="wince"):
    """Map each command's path, and each of its flags and positional indices, to a description."""
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    options = [parameter for parameter in command.params if parameter not in arguments]
    entries = {path: {"required_count": sum(parameter.required for parameter in command.params)}}
    entries |= {f"{path} <{index}>": describe_parameter(argument) for index, argument in enumerate(arguments)}
    entries |= {f"{path} {flag}": describe_parameter(option) for option in options for flag in option.opts}
    for name, subcommand in getattr(command, "commands", {}).items():
        entries |= describe_command(subcommand, f"{path} {name}")
    return entries


def test_commands_match_snapshot(load_snapshot):
    entries = describe_command(typer.main.get_command(app))
    assert find_differences(entries, load_snapshot("commands", dict(sorted(entries.items())))) == []
