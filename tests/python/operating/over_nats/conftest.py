"""A real nats-server on loopback, and servers that share a name."""

import functools

import pytest
from nats_kit import Broker, PlainClient
from operator_kit import COMMANDS

import tymeac


@pytest.fixture
def start_broker(command, tmp_path):
    return functools.partial(Broker, command, tmp_path / "broker")


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def server(command, serve, broker):
    """Starts one more. It is pip's, whose threads can run Python."""
    command.program = COMMANDS["pip"]
    return lambda text, *options: serve(text, "--nats", broker.url, *options)


@pytest.fixture
def remote(broker, scheduler, name):
    """Adds a remote queue for a function of those servers."""

    def add(function="work", **options):
        target = f"{name}.{function}"
        return scheduler.add_remote_queue(
            function, broker.url, target, **{"codec": "json"} | options
        )

    return add


@pytest.fixture
def scheduler(gate):
    """The caller's, which has no name."""
    scheduler = tymeac.Scheduler()
    yield scheduler
    gate.open()
    scheduler.shutdown(1)


@pytest.fixture
def plain(broker, name):
    with PlainClient(broker.url, name) as client:
        yield client


@pytest.fixture
def order(gate):
    """For `served.obey`."""
    return lambda value=None, **more: {"gate": str(gate.directory), "value": value, **more}
