import os

import tymeac

scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="process", run_timeout=2)
def divide(divisor: int) -> int:
    if divisor == 0:
        os.abort()  # as a vendor's library might
    return 100 // divisor


with scheduler:
    for request in [divide.submit(divisor) for divisor in (-1, 0, 1)]:
        try:
            print(request.result())  # or: await request
        except tymeac.WorkerCrashError as error:
            print(error)  # queue "divide": worker 2 (pid 4711) was killed by SIGABRT
