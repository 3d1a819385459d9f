"""The kinds of camera. Each is one module here, with a subclass of `Optics` that names its `kind`."""

from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules

from snapcube.physics.optics import Optics

KINDS: dict[str, type[Optics]] = {
    member.kind: member
    for module in iter_modules(__path__, f"{__name__}.")
    for _, member in getmembers(import_module(module.name), isclass)
    if issubclass(member, Optics) and member is not Optics and not member.subkind
}
