"""The two executors: the standard library's faces on a scheduler with one queue.

faces      the classes, with their arguments, `map` and `shutdown`
broken     the errors that are the standard library's too
pool       the scheduler, and how it starts for each kind of worker
spawning   packing `initargs` and the rest of a fresh template's needs
children   what a worker does to be one of `multiprocessing`'s

Templates import the last, so this file imports none of them.
"""
