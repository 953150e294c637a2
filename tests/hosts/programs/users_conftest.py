"""A user's conftest.py."""

import pytest

import tymeac


def triple(number):
    return 3 * number


@pytest.fixture
def from_conftest():
    return triple


@pytest.fixture(scope="module")
def executor():
    with tymeac.ProcessPoolExecutor(1) as executor:
        yield executor
