import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from pipeline.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def golden_cli():
    """Run a `golden` command in this process. An exception that would reach the user as a traceback fails the test."""
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
