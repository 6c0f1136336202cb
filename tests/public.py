"""The public names of the package, for the tests of its docstrings and pickles."""

import inspect

import skasv

MODULES = (skasv, skasv.samplers, skasv.plot, skasv.datasets)


def public_objects():
    found = {name: getattr(module, name) for module in MODULES for name in module.__all__}
    return {name: thing for name, thing in found.items() if not inspect.ismodule(thing)}


def members(thing):
    """Return the public methods that skasv defines, rather than inherits from elsewhere."""
    return {
        name: method
        for name, method in inspect.getmembers(thing, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("skasv")
    }
