"""``--scheduler``: a connection to a Dask cluster for the length of a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Send Dask's work, and joblib's, to the scheduler at ``address``, if there is one."""
    if address is None:
        yield
        return
    if find_spec("distributed") is None:
        raise ValueError("--scheduler needs Dask. Install it with: pip install 'taskwise[dask]'")
    from distributed import Client, KilledWorker
    from joblib import parallel_config

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            "'dask scheduler' printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        if not client.nthreads():
            raise ValueError(f"The scheduler has no workers. Start some: dask worker {address}")
        try:
            with parallel_config(backend="dask"):
                yield
        except KilledWorker:
            raise ValueError(
                "Workers kept dying on one piece of work, most likely for want of memory. Give "
                "them more, or split the Parquet files into smaller ones."
            ) from None
