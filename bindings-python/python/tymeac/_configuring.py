"""Declaring what a configuration file describes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._arguments import is_thread
from ._references import Reference, resolve

if TYPE_CHECKING:
    from ._native import ConfigFile
    from ._scheduler import Scheduler


def declare(scheduler: Scheduler, config: ConfigFile) -> None:
    for name, isolation, pairs, kind, words in config.queues():
        options: dict[str, Any] = dict(pairs, isolation=isolation)
        if kind == "remote":
            scheduler._acting.add_remote_queue(name, words[0], words[1], words[2], pairs)
        elif kind == "plugin":
            scheduler.add_plugin_queue(name, *words, **options)
        else:
            find = resolve if is_thread(isolation) else Reference
            code: list[Any] = [it and find(config.folder, it) for it in words]
            scheduler.add_queue(name, code[0], open=code[1], close=code[2], **options)
    config.complete(scheduler._acting)
