"""``--scheduler``: a connection to a Dask cluster for the length of a command."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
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
    from distributed.comm import CommClosedError
    from joblib import parallel_config

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            "'dask scheduler' printed, such as tcp://127.0.0.1:8786."
        ) from None
    with _without_logs(), client:
        try:
            if not client.nthreads():
                raise ValueError(f"The scheduler has no workers. Start some: dask worker {address}")
            with parallel_config(backend="dask"):
                yield
        except KilledWorker:
            raise ValueError(
                "Workers kept dying on one piece of work, most likely for want of memory. Give "
                "them more, or split the Parquet files into smaller ones."
            ) from None
        except Exception as error:
            # What Dask raises depends on the call that meets the broken connection.
            if client.status == "running" and not isinstance(
                error, CancelledError | CommClosedError
            ):
                raise
            raise ValueError(
                f"Lost the connection to the Dask scheduler at {address!r}, or it cancelled the "
                "work. Check that it is running, and run the command again."
            ) from None


@contextmanager
def _without_logs() -> Iterator[None]:
    """Dask logs a traceback for each broken connection, beside the error that it raises."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)
