"""The names that programs use: commands, flags, keys, Python signatures and HTTP fields.

Each function maps a thing, such as a command, to what it `offers` and what it `requires` of a
caller. A later release may offer more and require less.
"""

import dataclasses
import inspect
import json
import socket
import subprocess
import sys
import time
import typing
import urllib.request
from contextlib import contextmanager, suppress

import typer
import yaml

import analepsis
from analepsis.cli import app
from rl.transport import ipot
from tests.release.behaviour import command, settings

ANY_KEYWORD = "**"
METHODS = {
    "bpot": ["plan", "write"],
    "graphplan": ["plan", "write", "next", "graph"],
    "pretrained": ["order", "infill"],
}


def entry(offers, requires=()):
    return {"offers": sorted(set(offers)), "requires": sorted(set(requires))}


def broken_promises(released, present):
    """A sentence for each way in which a program written against `released` could now fail."""
    problems = [f"{thing} is gone" for thing in released if thing not in present]
    for thing in released.keys() & present.keys():
        then, now = released[thing], present[thing]
        lost = set(then["offers"]) - set(now["offers"]) - {ANY_KEYWORD}
        if ANY_KEYWORD in now["offers"]:
            lost = {name for name in lost if not name.endswith("=")}
        problems += [f"{thing} has lost {name}" for name in lost]
        problems += [f"{thing} requires {n}" for n in now["requires"] if n not in then["requires"]]
    return sorted(problems)


def commands():
    found = {}
    for name, each in typer.main.get_command(app).commands.items():
        offers, requires = [], []
        arguments = [p for p in each.params if p.param_type_name == "argument"]
        for parameter in each.params:
            is_argument = parameter in arguments
            names = [f"argument {arguments.index(parameter)}"] if is_argument else parameter.opts
            choices = _choices(parameter.type_descriptor.annotation)
            offers += [*names, *(f"{names[0]} {choice}" for choice in choices)]
            if parameter.multiple or parameter.nargs == -1:
                offers.append(f"{names[0]} repeated")
            if parameter.required:
                requires.append(names[0])
        found[name] = entry(offers, requires)
    return found


def _choices(annotation):
    """The strings of a `Literal`, wherever it lies in the annotation."""
    for part in typing.get_args(annotation):
        yield from [part] if isinstance(part, str) else _choices(part)


def configuration_keys(stored):
    printed = command("train", *settings(stored), "--dry-run", "--out", stored / "dry-run")
    return {"the configuration": entry(_dotted(yaml.safe_load(printed)))}


def _dotted(section, prefix=""):
    for key, value in section.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def python_names(stored):
    things = {name: getattr(analepsis, name) for name in analepsis.__all__} | {"ipot": ipot}
    for kind, methods in METHODS.items():
        model = analepsis.load(stored / "models" / kind)
        things |= {f"{kind} model.{name}": getattr(model, name) for name in methods}
    found = {}
    for name, thing in things.items():
        found[f"{name}()"] = _signature(thing)
        if inspect.isclass(thing):
            fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
            own = [n for n in vars(thing) if not n.startswith(("_", "model_"))]
            found[name] = entry(
                [*own, *getattr(thing, "model_fields", ()), *(f.name for f in fields)]
            )
            methods = [n for n in own if inspect.isroutine(getattr(thing, n))]
            found |= {f"{name}.{n}()": _signature(getattr(thing, n)) for n in methods}
    return found


def _signature(function):
    offers, requires = [], []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind == parameter.VAR_KEYWORD:
            offers.append(ANY_KEYWORD)
        elif parameter.kind != parameter.VAR_POSITIONAL:
            if parameter.kind != parameter.KEYWORD_ONLY:
                offers.append(f"{parameter.name} at position {position}")
            if parameter.kind != parameter.POSITIONAL_ONLY:
                offers.append(f"{parameter.name}=")
            if parameter.default is parameter.empty:
                requires.append(parameter.name)
    return entry(offers, requires)


def routes(stored):
    with _server(stored) as get:
        description = json.loads(get("/openapi.json"))
        # These three are not in the OpenAPI description.
        found = {f"GET {path}": entry([]) for path in ("/", "/docs", "/metrics") if get(path)}
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            bodies = {"request": operation.get("requestBody", {})} | operation["responses"]
            offers, requires = list(operation["responses"]), []
            for part, body in bodies.items():
                for media, content in body.get("content", {}).items():
                    fields = list(_fields(content.get("schema", {}), description, f"{part} "))
                    offers += [f"{part} {media}", *(name for name, _ in fields)]
                    requires += [name for name, needed in fields if needed and part == "request"]
            found[f"{method.upper()} {path}"] = entry(offers, requires)
    return found


def _fields(schema, description, prefix):
    """Each nested field and each value of an enumeration, and whether a caller must give it."""
    if reference := schema.get("$ref"):
        schema = description["components"]["schemas"][reference.rpartition("/")[2]]
    for value in schema.get("enum", ()):
        yield f"{prefix.rstrip('.')}={value}", False
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name, name in schema.get("required", ())
        yield from _fields(inner, description, f"{prefix}{name}.")
    for inner in filter(None, (*schema.get("anyOf", ()), schema.get("items"))):
        yield from _fields(inner, description, prefix)


@contextmanager
def _server(stored):
    """Run `analepsis serve` on loopback, and yield a function that fetches a path from it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        with without_proxy.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.read()

    models = [stored / "models/bpot", stored / "models/graphplan"]
    options = ["--port", str(port), "--device", "cpu", "--log", stored / "serve.log"]
    server = subprocess.Popen([sys.executable, "-m", "analepsis", "serve", *models, *options])
    try:
        deadline = time.monotonic() + 600
        while True:
            assert server.poll() is None and time.monotonic() < deadline
            with suppress(OSError):
                get("/healthz")
                break
            time.sleep(0.5)
        yield get
    finally:
        server.terminate()
        server.wait(120)
