"""Settings for the whole test run."""

from __future__ import annotations

from collections.abc import Iterator

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keep findings out of the user's cache. The verifier's environments stay where they are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRECISION_LINT_CACHE_DIR", str(tmp_path_factory.mktemp("findings")))
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Give a module's TensorFlow tests to one worker, where they share interpreters and results."""
    for item in items:
        if item.get_closest_marker("tensorflow") and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
