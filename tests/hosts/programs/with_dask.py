"""A script, with no guard, that gives each executor to Dask's local scheduler."""

import os

import dask
import dask.array
import kit

import tymeac

square = dask.delayed(lambda number: number * number)

for kind in (tymeac.ThreadPoolExecutor, tymeac.ProcessPoolExecutor):
    with kind(2) as executor, dask.config.set(scheduler=executor):
        total = dask.delayed(sum)([square(it) for it in range(10)])
        total, pid = dask.compute(total, dask.delayed(os.getpid)(), scheduler=executor)
        array = (dask.array.ones((400, 400), chunks=200) + 1).sum().compute()
        print(kind.__name__, total, array, pid == os.getpid())
        print(kit.attempt(dask.delayed(divmod)(1, 0).compute).__name__)
        if kind is tymeac.ProcessPoolExecutor:
            print(kit.attempt(dask.delayed(kit.crash)("segfault").compute).__name__)
        print(square(7).compute())
