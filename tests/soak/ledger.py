"""The shared file in which soak.py orders requests, and hosts and handlers write what became of
them. ledger.h has the same layout."""

import mmap
from ctypes import Structure, c_char, c_uint8, c_uint32, c_uint64, sizeof
from enum import IntEnum

QUEUES, TARGETS, OFFSETS, NOISE = 9, 11, 65521, (4 << 20) + (1 << 16)

Verb = IntEnum("Verb", "CALL WAIT POST CALLBACK TAG NESTED", start=0)
Cancel = IntEnum("Cancel", "KEEP PLAIN FORCED", start=0)
Fate = IntEnum("Fate", "FINE NAP NEST FAIL HANG GROW SEGFAULT ABORT EXIT CRASH_ONCE", start=0)
# The builds of the handlers. The last cannot even be loaded.
GOOD_BUILDS, FAILS_TO_OPEN, CRASHES_IN_OPEN, GARBAGE = (1, 2), 3, 4, 5
# As in tymeac.h. In the ledger, PENDING means that nobody has seen the answer.
Status = IntEnum(
    "Status",
    """OK PENDING WAIT_LIST_FULL NO_WORKER OVERLOADED SHUTDOWN TOO_LARGE FAILED REQUEST_TIMEOUT
    RUN_TIMEOUT WORKER_CRASH MEMORY_LIMIT STARTUP CANCELLED SKIPPED CONNECTION_LOST DEADLOCK FORKED
    NOT_FOUND INVALID""",
    start=0,
)


class Entry(Structure):
    """One request. Its input starts with its number, by which its handlers find it."""

    _fields_ = (
        ("id", c_uint64),  # half of it, once it has run or failed
        ("made_at", c_uint64),
        ("ended_at", c_uint64),
        # The order.
        ("size", c_uint32),
        ("reply_size", c_uint32),
        ("target", c_uint8),
        ("last", c_uint8),  # the queue whose outcome is the request's
        ("verb", c_uint8),  # a NESTED one is made by the handler of the entry before it
        ("priority", c_uint8),
        ("timeout_ms", c_uint8),
        ("cancel", c_uint8),
        ("fate", c_uint8),
        ("culprit", c_uint8),  # the queue whose job meets that fate
        # What came of it.
        ("admission", c_uint8),
        ("status", c_uint8),
        ("was_withdrawn", c_uint8),  # what the cancel answered
        ("has_wrong_bytes", c_uint8),
        ("has_wrong_build", c_uint8),
        ("ends", c_uint8),
        ("runs", c_uint8 * QUEUES),
        ("has_returned", c_uint8 * QUEUES),
        ("parts", c_uint8 * QUEUES),  # their statuses, as later parts saw them
    )

    def __repr__(self):
        values = ((name, getattr(self, name)) for name, _ in self._fields_)
        return " ".join(f"{name}={it if isinstance(it, int) else it[:]}" for name, it in values)


class Head(Structure):
    _fields_ = (
        ("names", c_char * 32 * TARGETS),  # the queues, and then the functions
        ("empty", c_uint32 * QUEUES),  # the entry that an empty input stands for in this round
        ("builds", c_uint32 * QUEUES),  # the build that must be in force, or 0 for any
        ("noise", c_uint8 * NOISE),  # what payloads are cut from
    )


class Ledger:
    def __init__(self, path):
        with open(path, "r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)
        room = (len(self.memory) - sizeof(Head)) // sizeof(Entry)
        self.head = Head.from_buffer(self.memory)
        self.entries = (Entry * room).from_buffer(self.memory, sizeof(Head))
        self.names = [name.value.decode() for name in self.head.names]

    @classmethod
    def create(cls, path, names, noise, room):
        head = Head(noise=(c_uint8 * NOISE).from_buffer_copy(noise))
        for place, name in zip(head.names, names, strict=True):
            place.value = name.encode()
        with open(path, "wb") as file:
            file.write(head)
            file.truncate(sizeof(Head) + room * sizeof(Entry))
        return cls(path)

    def input(self, number):
        size = self.entries[number].size
        return (number.to_bytes(4, "little") + self._noise(number, QUEUES, size)[4:])[:size]

    def reply(self, number, queue):
        return self._noise(number, queue, self.entries[number].reply_size)

    def _noise(self, number, queue, size):
        start = Head.noise.offset + (number * 16 + queue) % OFFSETS
        return self.memory[start : start + size]
