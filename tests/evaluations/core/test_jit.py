from numba.core.caching import CacheImpl

from evaluations.core.stats.jit import compile_kernel


def double_number(number):
    return 2 * number


def test_kernel_runs_without_writable_cache_directory(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert compile_kernel(double_number)(2) == 4
