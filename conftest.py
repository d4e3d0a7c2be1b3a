import os


def pytest_xdist_setupnodes() -> None:
    """Give each worker one thread: the workers already fill the cores, and OpenMP would spin."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
