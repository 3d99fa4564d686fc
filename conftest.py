import pytest
from shipped import copy_shipped


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """nbval's kernels work on a copy of the shipped runs, so that testing never rewrites the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        if item.path.suffix == ".ipynb":
            home = item.config._tmp_path_factory.getbasetemp() / "shipped"
            if not home.exists():
                copy_shipped(home)
            patch.setenv("CALDRIFT_HOME", str(home))
        return (yield)
