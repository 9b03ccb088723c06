"""Fits side by side in threads, which stop within moments of a cancel."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from threadpoolctl import threadpool_limits

from napari_ultra.progress import Progress, Result, Work

_POLL_S = 0.1
_worker = threading.local()


def checkpoint() -> None:
    """Call this in long loops: it leaves them when the run that they belong to is cancelled."""
    cancelled = getattr(_worker, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def run_jobs(stage: str, jobs: Sequence[Callable[[], Result]], threads: int) -> Work[list[Result]]:
    """The jobs' results, in their order."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, "mil", setattr, (_worker, "cancelled", cancelled))
    # With one BLAS thread each, sums are added in the same order on any number of cores.
    with threadpool_limits(1, user_api="blas"):
        try:
            futures = [pool.submit(job) for job in jobs]
            waiting = set(futures)
            while waiting:
                yield Progress(stage, len(jobs) - len(waiting), len(jobs))
                done, waiting = wait(waiting, _POLL_S, FIRST_EXCEPTION)
                for future in done:
                    future.result()
            return [future.result() for future in futures]
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
