"""Runs jobs in another process, so that the server answers while an analysis takes long."""

import asyncio
import gc
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from precision_lint.server.editor import Editor
from precision_lint.server.jobs import process

_Result = TypeVar("_Result")


class Worker:
    """It starts with its first job, and again after one that it did not survive."""

    def __init__(self, editor: Editor, *, cache: bool) -> None:
        self._editor, self._cache = editor, cache
        self._executor: ProcessPoolExecutor | None = None
        self._turn = asyncio.Lock()

    async def ask(self, job: Callable[..., _Result], *arguments: object) -> _Result | None:
        """The job's result for the open files as they are now, or None if they change first."""
        revision = self._editor.revision
        # A job goes on when its request is cancelled, and must keep its turn until it ends.
        result = await asyncio.shield(self._in_turn(revision, job, arguments))
        return result if revision == self._editor.revision else None

    async def _in_turn(
        self, revision: int, job: Callable[..., _Result], arguments: tuple[object, ...]
    ) -> _Result | None:
        async with self._turn:
            if revision != self._editor.revision:
                return None
            arguments = self._editor.view(), *arguments
            try:
                return await self._run(job, arguments)
            except BrokenProcessPool:
                return await self._run(job, arguments)

    async def _run(self, job: Callable[..., _Result], arguments: tuple[object, ...]) -> _Result:
        if self._executor is None:
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(1, context, process.start, (self._cache,))
        try:
            return await asyncio.wrap_future(self._executor.submit(process.run, job, *arguments))
        except BrokenProcessPool:
            self._executor = None
            raise

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def stop(*workers: Worker) -> None:
    """It waits for no job, and frees the semaphores that Python would warn of as leaked."""
    for child in multiprocessing.active_children():
        child.terminate()
    for worker in workers:
        worker.close()
    gc.collect()
