"""`StalledRequest`: an entry of the stalled list."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import Engine
    from ._request import Request


class StalledRequest:
    """A post that failed, or a request whose agent could not run or failed unheard."""

    __module__ = "tymeac"

    def __init__(
        self,
        id: str,
        name: str,
        error: BaseException,
        parts: dict[str, Request[Any]],
        engine: Engine,
    ) -> None:
        self.id = id
        self.name = name
        """Its function if it has several parts, and otherwise its queue."""
        self.error = error
        self.parts = parts
        """How each part ended, if it has several and this is the host."""
        self._engine = engine

    def retry(self) -> None:
        """Takes it off the list and posts it again, under the same id and with no timeout.

        Of several parts only the agent runs again, or with no agent those that did not succeed. If
        the post is refused, that is raised and the request stays on the list.
        """
        self._engine.retry(self.id)

    def purge(self) -> None:
        """Takes it off the list for good."""
        self._engine.purge(self.id)

    def __repr__(self) -> str:
        return f"<tymeac.StalledRequest {self.id} of {self.name!r}: {self.error!r}>"
