"""The two executors: the standard library's faces on a scheduler with one queue.

threads, processes   the two classes, and how the scheduler of each starts
face                 what they have in common: `map`, `shutdown` and the rest
broken               the errors that are the standard library's too
pool                 the scheduler
spawning             packing `initargs` and the rest of a fresh template's needs
children             what a worker does to be one of `multiprocessing`'s
initializer          running one, and reporting its failure

This file imports none of them: a template needs only the last two, and threads none of the slow
imports of processes.
"""
