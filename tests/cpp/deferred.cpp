// Jobs that outlast their handler, and always end.

#include "cases.hpp"

#include <thread>

CASE(a_deferred_job_ends_as_it_is_finished_or_fails_if_it_is_dropped) {
    Scheduler scheduler;
    auto handler = [open = std::vector<DeferredJob>()](Job &job) mutable {
        if (job.input() != "go")
            return open.push_back(job.defer());
        std::thread([jobs = std::move(open)]() mutable {
            jobs[0].finish(jobs[0].input());
            jobs[1].reply("replied earlier");
            jobs[1].finish();
            jobs[2].fail("the line is dead", 17);
            jobs[3].finish_with([] { return std::to_string(std::stoi("not a number")); });
            jobs[4] = std::move(jobs[5]);
            jobs[4].finish("moved");
            CHECK(!jobs[4] && !jobs[5] && jobs[6]);
            THROWN(TYMEAC_INVALID, jobs[4].finish("twice"));
        }).join();
    };
    auto work = scheduler.add_queue("work", isolation, std::move(handler));
    scheduler.set("work", {{"max_workers", 1}});
    scheduler.start();

    std::vector<Request> requests;
    for (int i = 0; i < 7; i++)
        requests.push_back(work.submit("input " + std::to_string(i)));
    work("go");
    CHECK(requests[0].output() == "input 0" && requests[1].output() == "replied earlier");
    Error failed = THROWN(TYMEAC_FAILED, requests[2].output());
    CHECK_MENTIONS(failed.what(), "the line is dead");
    CHECK_EQUAL(failed.code(), 17);
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, requests[3].output()).what(), "stoi");
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, requests[4].output()).what(), "dropped");
    CHECK(requests[5].output() == "moved");
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, requests[6].output()).what(), "dropped");
}

CASE(a_callback_finishes_a_deferred_job_with_a_nested_requests_outcome) {
    Scheduler scheduler;
    auto inner = scheduler.add_queue("inner", isolation, [](std::string_view input) {
        return input.empty() ? throw Error("nothing to do", 5) : echo(input);
    });
    auto outer = scheduler.add_queue("outer", isolation, [inner](Job &job) {
        inner.submit(job.input()).on_done([job = job.defer()](RequestRef ended) mutable {
            job.finish_with([&] { return ended.output(); });
        });
    });
    scheduler.start();
    CHECK(outer("through") == "through");
    CHECK_EQUAL(THROWN(TYMEAC_FAILED, outer()).code(), 5);
}

CASE(an_exception_after_deferring_drops_the_job_and_is_reported) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [](Job &job) {
        DeferredJob deferred = job.defer();
        THROWN(TYMEAC_INVALID, job.defer());
        THROWN(TYMEAC_INVALID, job.reply("through the wrong one"));
        throw std::runtime_error("cannot send");
    });
    begin_capture(STDERR_FILENO);
    scheduler.start();
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, work()).what(), "dropped");
    scheduler.shutdown();
    CHECK_MENTIONS(end_capture(), "had deferred its job: cannot send");
}

// On a thread of the case's own, where nothing but the header could catch it. glibc would abort.
CASE(the_unwinding_of_pthread_exit_is_not_caught) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [](Job &job) {
        std::thread([job = job.defer()]() mutable {
            job.finish_with([] { pthread_exit(nullptr); });
            CHECK(!"the thread has exited");
        }).join();
    });
    scheduler.start();
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, work()).what(), "dropped");
}
