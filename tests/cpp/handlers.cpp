// Closures as handlers and hooks: what they take, return and throw, and how long they live.

#include "cases.hpp"

#include <mutex>

CASE(a_handler_takes_the_job_its_input_or_neither_and_returns_text_or_nothing) {
    Scheduler scheduler;
    auto function = scheduler.add_queue("function", isolation, echo);
    auto view = scheduler.add_queue("view", isolation, [](Job &job) { return job.input(); });
    auto literal = scheduler.add_queue("literal", isolation, [] { return "fixed"; });
    auto replying = scheduler.add_queue("replying", isolation, [](auto &job) {
        job.reply(job.id() + " " + std::to_string(job.attempt()));
    });
    auto silent = scheduler.add_queue("silent", isolation, [] {});
    scheduler.start();

    std::string large(3 << 20, 'x');
    CHECK(function(large) == large);
    CHECK(view.call("a\0b"sv) == "a\0b"sv);
    CHECK(view().empty());
    CHECK(literal() == "fixed");
    Request request = replying.submit();
    CHECK(request.output() == request.id() + " 1" && request.id().size() == 32);
    CHECK(silent("ignored").empty());
}

CASE(a_move_only_closure_keeps_its_state_between_jobs) {
    Scheduler scheduler;
    auto count = scheduler.add_queue("count", isolation,
                                     [step = std::make_unique<int>(5), sum = 0]() mutable {
                                         return std::to_string(sum += *step);
                                     });
    scheduler.set("count", {{"max_workers", 1}});
    scheduler.start();
    CHECK(count() == "5" && count() == "10" && count() == "15");
}

CASE(an_exception_fails_its_request_and_the_worker_lives) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [](std::string_view input) {
        if (input == "standard")
            throw std::out_of_range("no such page");
        if (input == "coded")
            throw Error("the card has expired", 54);
        if (input == "number")
            throw 42;
        return std::to_string(gettid());
    });
    scheduler.set("work", {{"max_workers", 1}});
    scheduler.start();

    std::string worker = work();
    Error standard = THROWN(TYMEAC_FAILED, work("standard"));
    CHECK_MENTIONS(standard.what(), "queue \"work\": no such page");
    CHECK(standard.code() == TYMEAC_FAILED && standard.signal() == 0 && standard.exit_code() == -1);
    Error coded = THROWN(TYMEAC_FAILED, work("coded"));
    CHECK_MENTIONS(coded.what(), "the card has expired");
    CHECK_EQUAL(coded.code(), 54);
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, work("number")).what(), "not a std::exception");
    CHECK(work() == worker);
}

CASE(the_error_of_a_nested_call_fails_the_outer_request_and_is_never_a_success) {
    Scheduler scheduler;
    scheduler.add_queue("inner", isolation, [] { throw Error("out of stock", 9); });
    auto outer = scheduler.add_queue("outer", isolation,
                                     [](Job &job) { return job.scheduler()[job.input()](); });
    scheduler.start();

    Error nested = THROWN(TYMEAC_FAILED, outer("inner"));
    CHECK_MENTIONS(nested.what(), "queue \"outer\": queue \"inner\": out of stock");
    CHECK_EQUAL(nested.code(), 9);
    // The lookup's error has the code 0, which from a C handler would mean success.
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, outer("absent")).what(), "absent");
}

CASE(a_reply_that_is_too_large_keeps_its_status) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [] { return std::string(2000, 'x'); });
    scheduler.set({{"max_payload", 1000}});
    scheduler.start();
    THROWN(TYMEAC_TOO_LARGE, work());
}

PROCESS_CASE(pthread_exit_unwinds_through_the_handler_and_is_a_crash) {
    Scheduler scheduler;
    atomic_int *unwound = shared_int();
    auto work = scheduler.add_queue("work", isolation, [=](std::string_view input) {
        std::shared_ptr<void> at_exit(nullptr, [=](void *) { ++*unwound; });
        if (input == "leave")
            pthread_exit(nullptr);
        return "stayed";
    });
    begin_capture(STDERR_FILENO);
    scheduler.start();
    THROWN(TYMEAC_WORKER_CRASH, work("leave"));
    CHECK_EQUAL(*unwound, 1);
    CHECK(work() == "stayed");
    scheduler.shutdown();
    end_capture();
}

namespace {

// Can be neither copied nor moved.
struct Connection {
    Connection(std::string_view to, atomic_int *open) : address(to), open(open) { ++*open; }
    ~Connection() { --*open; }

    std::string address;
    atomic_int *open;
    std::mutex immovable;
    int uses = 0;
};

} // namespace

CASE(each_worker_has_the_state_that_open_returns_until_it_retires) {
    Scheduler scheduler;
    atomic_int *open = shared_int(), *uses_at_close = shared_int();
    auto query = scheduler.add_queue(
        "query", isolation,
        [](Job &job, Connection &connection) {
            if (job.input() == "last")
                job.retire();
            return connection.address + " " + std::to_string(++connection.uses);
        },
        [=](std::string_view config) { return Connection(config, open); },
        [=](Connection &connection) { *uses_at_close += connection.uses; });
    scheduler.set("query", {{"max_workers", 1}, {"config", "db"}});
    scheduler.start();

    CHECK(query() == "db 1" && query("last") == "db 2" && query() == "db 1");
    CHECK(*open == 1 && *uses_at_close == 2);
    CHECK(scheduler.shutdown());
    CHECK(*open == 0 && *uses_at_close == 3);
}

CASE(hooks_need_no_state) {
    Scheduler scheduler;
    atomic_int *open = shared_int();
    auto work = scheduler.add_queue(
        "work", isolation, [=] { return std::to_string(*open); }, [=] { ++*open; },
        [=] { --*open; });
    scheduler.set("work", {{"max_workers", 1}});
    scheduler.start();
    CHECK(work() == "1");
    CHECK(scheduler.shutdown() && *open == 0);
}

CASE(an_exception_in_open_is_a_startup_error) {
    Scheduler scheduler;
    auto work = scheduler.add_queue(
        "work", isolation, [](int &) {}, []() -> int { throw Error("no licence", 13); },
        [](int &) { CHECK(!"a worker that did not open is not closed"); });
    scheduler.start();

    begin_capture(STDERR_FILENO);
    Error error = THROWN(TYMEAC_STARTUP, work());
    end_capture();
    CHECK_MENTIONS(error.what(), "no licence");
    CHECK_EQUAL(error.code(), 13);
}

CASE(exceptions_in_close_and_in_the_states_destructor_are_reported) {
    struct Touchy {
        ~Touchy() noexcept(false) { throw std::runtime_error("cannot flush"); }
    };
    Scheduler scheduler;
    auto work = scheduler.add_queue(
        "work", isolation, [](Touchy &) {}, [] { return Touchy(); },
        [](Touchy &) { throw std::runtime_error("cannot log out"); });
    scheduler.set("work", {{"max_workers", 1}});
    begin_capture(STDERR_FILENO);
    scheduler.start();
    work();
    CHECK(scheduler.shutdown());
    const char *written = end_capture();
    CHECK_MENTIONS(written, "exception in a close hook: cannot log out");
    CHECK_MENTIONS(written, "exception in a close hook: cannot flush");
}

CASE(closures_go_with_their_scheduler_through_moves_and_after_its_last_job) {
    auto token = std::make_shared<std::string>("alive");
    std::weak_ptr<std::string> watched = token;
    Scheduler first;
    auto work = first.add_queue("work", isolation, [token = std::move(token)] { return *token; });
    first.start();

    Scheduler second = std::move(first);
    first = std::move(second);
    std::vector<Request> requests;
    for (int i = 0; i < 100; i++)
        requests.push_back(work.submit());
    CHECK(!watched.expired());
    first = Scheduler("another");
    CHECK(watched.expired());
    for (const Request &request : requests)
        CHECK(request.status() == TYMEAC_OK && request.output() == "alive");
}

CASE(the_closure_of_a_queue_that_is_refused_goes_at_once) {
    auto token = std::make_shared<int>();
    Scheduler scheduler;
    auto add = [&] { scheduler.add_queue("work", isolation, [token] {}); };
    add();
    THROWN(TYMEAC_INVALID, add());
    CHECK_EQUAL(token.use_count(), 2);
}

namespace {

// Has a thread wait in its closure until `abandon` and the scheduler's destructor have run.
template <class Abandon> void outlive_the_scheduler(Abandon abandon) {
    atomic_int *began = shared_int(), *gate = shared_int(), *intact = shared_int();
    auto token = std::make_shared<std::string>("a value on the heap, which the closure owns");
    std::weak_ptr<std::string> watched = token;
    {
        Scheduler scheduler;
        scheduler.add_queue("work", TYMEAC_THREAD, [=, token = std::move(token)](Job &job) {
            open_gate(began);
            pass_gate(gate);
            *intact = token->back() == 's' && job.cancelled();
        });
        scheduler.start();
        abandon(scheduler, began);
        CHECK(!scheduler.shutdown());
    }
    CHECK(!watched.expired());
    open_gate(gate);
    AWAIT(*intact);
}

} // namespace

THREAD_CASE(a_stuck_threads_closure_outlives_the_scheduler) {
    outlive_the_scheduler([](Scheduler &scheduler, atomic_int *) {
        scheduler.set("work", {{"run_timeout", 20ms}});
        THROWN(TYMEAC_RUN_TIMEOUT, scheduler["work"]());
    });
}

THREAD_CASE(the_closure_of_a_thread_that_was_given_up_outlives_the_scheduler) {
    outlive_the_scheduler([](Scheduler &scheduler, atomic_int *began) {
        Request request = scheduler["work"].submit();
        pass_gate(began);
        scheduler.kill("work", first_worker(scheduler));
        CHECK(request.error());
    });
}
