"""Each of Tymeac's interfaces, with the peers that it is set against."""

from . import contenders as c
from .row import Field

C_THREADS = Field("C, thread", c.C_THREAD, c.C_THREAD_PEERS)
C_PROCESSES = Field("C, process", c.C_PROCESS, (c.PREFORK,))
C_ACROSS = Field("C, process against thread pools", c.C_PROCESS, c.C_THREAD_PEERS)
PY_THREADS = Field("Python, thread", c.PYTHON_THREAD, c.PYTHON_THREAD_PEERS)
PY_PROCESSES = Field("Python, process", c.PYTHON_PROCESS, c.PYTHON_PROCESS_PEERS)
THREADS_FACE = Field("Thread executor", c.THREAD_EXECUTOR, c.PYTHON_THREAD_PEERS)
PROCESSES_FACE = Field("Process executor", c.PROCESS_EXECUTOR, c.PYTHON_PROCESS_PEERS)

# Only these of Python's pools have futures.
WITH_THREAD_FUTURES = (c.STANDARD_THREADS,)
WITH_PROCESS_FUTURES = (c.STANDARD_PROCESSES, c.PEBBLE, c.LOKY)

TO_A_SERVER = Field("NATS, a plain C client to a server", c.SERVED, (c.BARE_C,))
C_FAR = Field("NATS, a remote queue in C", c.C_REMOTE, (c.BARE_C,))
PY_FAR = Field("NATS, a remote queue in Python", c.REMOTE_THREADS, (c.BARE_PYTHON,))
AGAINST_CELERY = Field("NATS, Python processes", c.REMOTE_PROCESSES, (c.CELERY,))
WITH_TWO = Field("NATS, two servers", c.TWO_SERVERS, (c.ONE_SERVER,))
WITH_THREE = Field("NATS, three servers", c.THREE_SERVERS, (c.ONE_SERVER,))
