"""Methods by name. Every module in `solvers/` and `networks/` is imported, and so registers its own."""

from importlib import import_module
from pkgutil import walk_packages
from typing import Any

from snapcube.errors import SnapcubeError
from snapcube.methods import networks, solvers
from snapcube.methods.custom import CustomNetwork
from snapcube.methods.method import REGISTERED, Method
from snapcube.methods.network import Network
from snapcube.physics.kinds import KINDS
from snapcube.settings import configured

for _package in (networks, solvers):
    for _module in walk_packages(_package.__path__, f"{_package.__name__}."):
        import_module(_module.name)


def is_custom(name: str) -> bool:
    """Whether this names a class of the user's, like `mine:Net`."""
    return ":" in name


def method_names(learned: bool) -> list[str]:
    return list(dict.fromkeys(method.name for method in REGISTERED if method.learned == learned))


def check_network(name: str, settings: dict[str, Any]) -> None:
    """Refuse an unknown network, or settings that one of ours does not have. Nothing is imported."""
    if is_custom(name):
        return
    if name not in (names := method_names(learned=True)):
        raise SnapcubeError(f"method must be one of {', '.join(names)}, or a class such as mine:Net, not {name!r}")
    configured(next(method for method in REGISTERED if method.name == name).Config, settings)


def build_method(name: str, kind: str, bands: int, settings: dict[str, Any]) -> Method:
    """An untrained method for one kind of camera. The narrowest kind's is preferred, and a subkind's comes last."""
    if is_custom(name):
        return CustomNetwork.named(name, settings)
    physics = KINDS[kind]
    for served in (*physics.__mro__, *physics.__subclasses__()):
        for method in REGISTERED:
            if (method.name, method.serves) == (name, served):
                return method(configured(method.Config, settings), physics, bands)
    raise SnapcubeError(f"{name} does not serve a {kind} camera")


def build_network(name: str, kind: str, bands: int, settings: dict[str, Any]) -> Network:
    check_network(name, settings)
    network = build_method(name, kind, bands, settings)
    assert isinstance(network, Network)
    return network
