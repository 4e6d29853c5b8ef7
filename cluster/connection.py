"""Joining the Ray cluster that we are given, or starting a private one."""

import os
import secrets
import site
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from basics.errors import UserError, first_line
from basics.terminal import redirect_output, say
from cluster.storage import as_uri

STORAGE_VARIABLE, NODE_TYPES_VARIABLE = "ANALEPSIS_STORAGE", "ANALEPSIS_NODE_TYPES"
REAL_HOME = "ANALEPSIS_REAL_HOME"
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    # Ray runs work in threads, whose own arenas would return memory in spite of those two.
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
"""glibc keeps freed memory for the next step. Otherwise page faults are a tenth of a CPU step."""
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Otherwise Ray finds its own address by way of a public DNS server's, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # There is no dashboard. Ray Train polls for one, and must not find another cluster's.
    "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:0",
    "RAY_DEDUP_LOGS_SKIP_REGEX": "State API may be temporarily unavailable",
    "RAY_COLOR_PREFIX": "0",
    # At Ray's low priority, any other busy process stalls all of torch's threads.
    "RAY_worker_niceness": "0",
    **ALLOCATOR,
}


def in_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def output_location(out: str | Path, is_default: bool = False) -> Path | str:
    """The folder or URI where an output goes.

    A job's uploaded folder is deleted after it, and a cloud node's disk after the cluster.
    """
    if uri := as_uri(out):
        return uri
    out, storage = Path(out).expanduser(), os.environ.get(STORAGE_VARIABLE)
    if not out.is_absolute() and storage and (is_default or in_job()):
        return as_uri(f"{storage}/{out}") or Path(storage, out).expanduser().resolve()
    if not out.is_absolute() and in_job() and "runtime_resources" in Path.cwd().parts:
        out = Path.home() / "analepsis" / out
        say(f"Writing to {out}, which outlives this job.")
    return out.resolve()


@contextmanager
def connect(log: Path) -> Iterator[None]:
    """Be connected to Ray for the block, with all that it and its workers print sent to `log`."""
    with redirect_output(log):
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            yield
        else:
            address = os.environ.get("RAY_ADDRESS", "local")
            with _private() if address in ("", "local") else _joined(address):
                yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {first_line(error)} "
            "Unset it to train on this machine alone."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private() -> Iterator[None]:
    """A Ray on loopback that contacts nothing else, and leaves no process or file behind."""
    with ExitStack() as undo:
        # Ray's sockets lie under this folder, and their paths may be 107 bytes at most.
        short = None if len(tempfile.gettempdir()) <= 24 else "/tmp"
        folder = undo.enter_context(
            tempfile.TemporaryDirectory(prefix="ray-", dir=short, ignore_cleanup_errors=True)
        )
        own = {"RAY_AUTH_TOKEN": secrets.token_hex(32), NODE_TYPES_VARIABLE: "{}"}
        undo.enter_context(environment(PRIVATE | own | _proxy_exceptions()))
        import ray

        # Both are read once, perhaps before we set their variables.
        constants, tokens = ray._private.ray_constants, ray._raylet.AuthenticationTokenLoader
        undo.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
        constants.ENABLE_RAY_CLUSTER = False
        tokens.instance().reset_cache()
        undo.callback(tokens.instance().reset_cache)

        if sys.platform == "linux":  # Where Ray's processes die with ours, whatever their group.
            # A SIGTERM to our process group must leave them running, for the learners to save.
            services = ray._private.services
            undo.callback(setattr, services, "ConsolePopen", services.ConsolePopen)
            services.ConsolePopen = partial(services.ConsolePopen, start_new_session=True)

        undo.enter_context(_child_cleanup(ray.shutdown))
        # Workers import from the folder that Ray was started in, so that is made this code's.
        with environment(private_home(Path(folder))), chdir(Path(__file__).resolve().parent.parent):
            ray.init("local", include_dashboard=False, _temp_dir=folder)
        yield


def _proxy_exceptions() -> dict[str, str]:
    """Ray's processes call each other over HTTP, with its token. Downloads still need a proxy."""
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    hosts = given if given == "*" else ",".join(filter(None, (given, "127.0.0.1,localhost,::1")))
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def private_home(folder: Path) -> dict[str, str]:
    """Variables for Ray's processes that keep them from asking cloud metadata services.

    Ray asks unless its home holds a cluster file. Caches and user-installed packages stay put.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    home = Path.home()
    return {
        "HOME": str(folder),
        REAL_HOME: str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(home / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
    }


def leave_private_home() -> None:
    """For a worker that runs a user's code, whose `~` must be theirs. Only the head would ask."""
    if home := os.environ.get(REAL_HOME):
        os.environ["HOME"] = home


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _child_cleanup(shutdown: Callable[[], None]) -> Iterator[None]:
    """After the block, shut down and then kill whichever of its processes is still there."""
    me = psutil.Process()
    earlier = set(me.children(recursive=True))
    try:
        yield
    finally:
        started = set(me.children(recursive=True)) - earlier
        try:
            shutdown()
        finally:
            for process in started:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(started, timeout=3)
