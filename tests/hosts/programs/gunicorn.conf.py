"""gunicorn's settings."""

bind = "unix:socket"
control_socket_disable = True
preload_app = True
workers = 2


def post_fork(server, worker):
    from wsgi_app import scheduler

    # Unlike an executor, a scheduler that the master has used must be told to start afresh.
    if "used_app" in server.cfg.default_proc_name:
        scheduler.start()


def post_worker_init(worker):
    # Until now it could miss a signal.
    worker.log.info("Ready to serve")
