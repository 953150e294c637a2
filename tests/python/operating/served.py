"""Handlers for configuration files."""

import os
import time

import tymeac

VERSION = 1


def double(number):
    return 2 * number


async def double_later(number):
    return 2 * number


def total(parts, _):
    return sum(part.result() for part in parts.values())


def shout(data):
    return data.upper()


def version(_):
    return VERSION


def nap(seconds):
    tymeac.job().scheduler.storage.add("naps")
    time.sleep(seconds)
    return seconds


def crash(_):
    os.abort()


def connect():
    return "a connection"


def state(_):
    return tymeac.job().state
