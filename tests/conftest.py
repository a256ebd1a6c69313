import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from pipeline.cli import main
from pipeline.runtime import user_code

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def golden_cli():
    """Run a `golden` command in this process. An exception that would reach the user as a traceback fails the test."""
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(autouse=True)
def no_modules_of_earlier_tests():
    """A user's module that stays imported counts as read by every later file, as an entry point's does."""
    user_code._left_imported.clear()
