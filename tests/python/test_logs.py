"""The log records of worker processes, on their way to the host's handlers."""

import gc
import io
import logging
import signal
import sys
import threading

import pytest
from kit import IS_FREE_THREADED, PATIENCE, apply, crash, until

logger = logging.getLogger("application")


def test_records_reach_the_hosts_handlers_once_and_in_order(process_queue, caplog):
    def count(limit):
        for n in range(limit):
            logger.warning("number %d", n)
        crash("abort")

    process_queue(count).submit(2000).exception()
    until(lambda: "number 1999" in caplog.messages)
    logged = [it.getMessage() for it in caplog.records if it.name == logger.name]
    assert logged == [f"number {n}" for n in range(2000)]


def test_a_record_keeps_its_origin_its_extras_and_its_exception(process_queue, caplog):
    def complain():
        try:
            raise KeyError("the cause")
        except KeyError:
            extra = {"user": {"id": 7}, "lock": threading.Lock()}
            logger.exception("%s is 100%%", sys.stdout, extra=extra, stack_info=True)

    process_queue(complain, open=lambda: logger.error("opening"))()
    until(lambda: len(caplog.records) == 2)
    opening, record = caplog.records
    assert opening.getMessage() == "opening"
    assert (record.name, record.funcName, record.levelname) == ("application", "complain", "ERROR")
    assert record.process != logging.makeLogRecord({}).process
    assert (record.user, record.getMessage()[-7:]) == ({"id": 7}, "is 100%")
    assert "lock" in record.lock
    assert "KeyError: 'the cause'" in caplog.text
    assert "in complain" in record.stack_info


def test_the_levels_are_the_hosts_as_at_the_queues_start(scheduler, process_queue, caplog):
    caplog.set_level(logging.DEBUG, "application.chatty")
    work = process_queue(apply)
    work(logging.getLogger("application.chatty").debug, "heard")
    work(logger.info, "below the root's level")
    caplog.set_level(logging.INFO, "application")
    work(logger.info, "lowered too late")
    scheduler.reload("work")
    work(logger.info, "heard after a reload")
    scheduler.shutdown()
    assert caplog.messages == ["heard", "heard after a reload"]


def test_what_close_logs_has_been_handled_when_the_shutdown_returns(
    scheduler, process_queue, caplog
):
    process_queue(int, close=lambda _: [logger.error(n) for n in range(300)])()
    scheduler.shutdown()
    assert caplog.messages == [str(n) for n in range(300)]


def test_a_record_may_be_made_in_a_finalizer_or_a_signal_handler(scheduler, process_queue, caplog):
    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            logger.error("finalized")

    def be_interrupted():
        gc.set_threshold(1)
        signal.signal(signal.SIGALRM, lambda *_: logger.error("signalled"))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.005)
        for _ in range(200):
            Cycle()
            logger.error("count %d", scheduler.storage.add("count", 1))
        if IS_FREE_THREADED:
            gc.collect()  # That build takes the threshold for a hint.
        signal.pause()
        signal.setitimer(signal.ITIMER_REAL, 0)

    process_queue(be_interrupted).submit().result(PATIENCE)
    scheduler.shutdown()
    counts = [it for it in caplog.messages if it.startswith("count")]
    assert counts == [f"count {n}" for n in range(1, 201)]
    assert {"finalized", "signalled"} < set(caplog.messages)


def test_a_log_handler_of_the_hosts_may_raise_or_call_the_worker(scheduler, process_queue):
    work, results = process_queue(apply), []

    class Calling(logging.Handler):
        def emit(self, record):
            results.append(work(abs, -int(record.msg)))

    logger.addHandler(handler := Calling())
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "unraisablehook", lambda _: None)
            for message in ("1", "not a number", "2"):
                work(logger.error, message)
            until(lambda: results == [1, 2])
    finally:
        logger.removeHandler(handler)


CONFIGURATIONS = {
    "nowhere": ("", "None", "said\n"),
    "on import": ("logging.basicConfig(format='host %(message)s')", "None", "host said\n"),
    "on import, not propagated": (
        "log.addHandler(logging.StreamHandler()); log.propagate = False",
        "None",
        "said\n",
    ),
    "in open": (
        "logging.basicConfig(format='host %(message)s')",
        "lambda: logging.basicConfig(format='worker %(message)s')",
        "worker said\n",
    ),
}


@pytest.mark.parametrize("where", CONFIGURATIONS)
def test_a_record_is_printed_once_wherever_logging_was_configured(host, where):
    on_import, open, printed = CONFIGURATIONS[where]
    source = f"""
        import logging
        log = logging.getLogger("application")
        {on_import}
        def speak():
            log.warning("said")
        work = queue(speak, open={open})
        if __name__ == "__main__":
            work()
        """
    assert host(source, "process").finish() == (0, "", printed)


def test_a_log_file_that_a_module_opens_on_import_gets_each_record_once(host, tmp_path):
    source = """
        import logging
        logging.basicConfig(filename="log", format="%(message)s")
        def speak(n):
            logging.warning(n)
        work = queue(speak, recycle_after=1)
        if __name__ == "__main__":
            logging.warning("host")
            work(1), work(2)
        """
    status, _, errors = host(source, "process").finish()
    assert (status, errors) == (0, "")
    assert sorted((tmp_path / "log").read_text().split()) == ["1", "2", "host"]


def test_a_job_that_captures_its_own_records_does_not_keep_them_from_the_host(
    scheduler, process_queue, caplog
):
    def capture():
        logger.addHandler(logging.StreamHandler(captured := io.StringIO()))
        logger.error("said")
        return captured.getvalue()

    assert process_queue(capture)() == "said\n"
    scheduler.shutdown()
    assert caplog.messages == ["said"]


def test_records_arrive_though_the_host_has_closed_its_standard_output(host):
    source = """
        import logging
        logging.basicConfig(format="host: %(message)s")
        os.close(1)
        queue(logging.error)("said")
        """
    assert host(source, "process").finish() == (0, "", "host: said\n")
