// Making requests, and owning, reading and hearing of them.

#include "cases.hpp"

#include <future>

namespace {

template <class T>
constexpr bool is_move_only =
    !std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T> &&
    std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T>;
static_assert(is_move_only<Scheduler> && is_move_only<Request> && is_move_only<DeferredJob>);
static_assert(!std::is_move_constructible_v<Job> && std::is_nothrow_copy_constructible_v<Error>);

// Each of these compiles for an owner that has a name, and not for one that is about to go.
template <class Owner, class Borrow> constexpr bool needs_a_name(Borrow) {
    return std::is_invocable_v<Borrow, Owner &> && !std::is_invocable_v<Borrow, Owner>;
}
#define BORROW(call) [](auto &&it) -> decltype(void(std::forward<decltype(it)>(it).call)) {}
static_assert(needs_a_name<Request>(BORROW(output())) && needs_a_name<Request>(BORROW(parts())));
static_assert(needs_a_name<Request>(BORROW(part(""))) &&
              needs_a_name<DeferredJob>(BORROW(input())));
static_assert(needs_a_name<DeferredJob>(BORROW(part(""))));
static_assert(needs_a_name<DeferredJob>(BORROW(parts())));

template <class Owner, class Ref>
constexpr bool is_lent_by_name =
    std::is_convertible_v<Owner &, Ref> && !std::is_constructible_v<Ref, Owner> &&
    !std::is_assignable_v<Ref &, Owner>;
static_assert(is_lent_by_name<Request, RequestRef>);
static_assert(is_lent_by_name<Scheduler, tymeac::SchedulerRef>);

constexpr std::int64_t milliseconds(tymeac::Timeout timeout) { return timeout.milliseconds(); }
static_assert(milliseconds(2s) == 2000 && milliseconds(0.25s) == 250 && milliseconds(1ns) == 1);
static_assert(milliseconds(0s) == 0 && milliseconds(-1ms) == 0);
static_assert(milliseconds(std::chrono::hours::min()) == 0);
static_assert(milliseconds(std::chrono::hours::max()) == -1 && milliseconds(tymeac::forever) == -1);
static_assert(!std::is_constructible_v<tymeac::Timeout, int>);
static_assert(!std::is_constructible_v<tymeac::Option, const char *, double>);

// One worker, which numbers its jobs and holds the one named "hold" until it is released.
struct Held {
    Held() {
        scheduler.set("work", {{"max_workers", 1}});
        scheduler.start();
        holder = work.submit("hold");
        pass_gate(began);
    }
    ~Held() { release(); }
    void release() { open_gate(gate); }

    atomic_int *began = shared_int(), *gate = shared_int();
    Scheduler scheduler;
    tymeac::Function work =
        scheduler.add_queue("work", isolation, [this, jobs = 0](std::string_view input) mutable {
            if (input == "hold") {
                open_gate(began);
                pass_gate(gate);
            }
            return std::to_string(jobs++);
        });
    Request holder;
};

} // namespace

CASE(a_wait_gives_up_and_a_timeout_ends_the_request) {
    Held held;
    CHECK_STATUS(held.holder.status(), TYMEAC_PENDING);
    int64_t began = now_us();
    CHECK_STATUS(held.holder.wait(20'000us), TYMEAC_PENDING);
    CHECK(now_us() - began >= 20'000);
    // In C, 0 would be the function's timeout and -1 no limit.
    for (auto timeout : {5ms, 0ms, -1ms})
        THROWN(TYMEAC_REQUEST_TIMEOUT, held.work.with_timeout(timeout)());

    held.scheduler.set("work", {{"timeout", 1ms}});
    Request patient = held.work.with_timeout(tymeac::forever).submit();
    Request distant = held.work.with_timeout(std::chrono::nanoseconds::max()).submit();
    THROWN(TYMEAC_REQUEST_TIMEOUT, held.work());
    held.release();
    CHECK(patient.result() == "1" && distant.result() == "2" && !patient.error());
}

CASE(a_priority_applies_to_the_copy_of_the_function_alone) {
    Held held;
    tymeac::Function urgent = held.work.with_priority(1).with_timeout(patience);
    Request ordinary = held.work.submit(), first = urgent.submit();
    held.release();
    CHECK(first.output() == "1" && ordinary.output() == "2");
}

CASE(a_refusal_is_thrown_by_every_verb) {
    Held held;
    held.scheduler.set("work", {{"capacity", 1}});
    held.work.post();
    CHECK_MENTIONS(THROWN(TYMEAC_WAIT_LIST_FULL, held.work.submit()).what(), "queue \"work\"");
    THROWN(TYMEAC_WAIT_LIST_FULL, held.work.post());
    THROWN(TYMEAC_WAIT_LIST_FULL, held.work.call());
}

CASE(cancel_says_whether_it_ended_the_request) {
    Held held;
    Request waiting = held.work.submit();
    CHECK(waiting.cancel() && !held.holder.cancel() && held.holder.cancel(true));
    THROWN(TYMEAC_CANCELLED, waiting.output());
    CHECK_STATUS(held.holder.error()->status(), TYMEAC_CANCELLED);
    held.release();
    Request done = held.work.submit();
    CHECK(done.wait() == TYMEAC_OK && !done.cancel(true));
}

CASE(a_request_is_freed_once_however_it_is_passed_around) {
    Held held;
    Request first = held.work.submit(), second = held.work.submit();
    first = std::move(second);
    CHECK(first && !second);
    Request adopted(first.release());
    CHECK(adopted && !first);
    held.release();
    // The one that was dropped still ran.
    CHECK(adopted.result() == "2");
}

CASE(a_callback_runs_once_even_if_its_request_is_dropped_and_then_goes) {
    Held held;
    auto token = std::make_shared<int>();
    std::promise<std::string> promise;
    std::future<std::string> heard = promise.get_future();
    held.work.submit().on_done([token, promise = std::move(promise)](RequestRef ended) mutable {
        promise.set_value(ended.result());
    });
    held.release();
    CHECK(heard.get() == "1");
    CHECK(held.scheduler.shutdown());
    CHECK_EQUAL(token.use_count(), 1);
}

CASE(an_exception_in_a_callback_is_reported_and_the_next_one_runs) {
    Held held;
    atomic_int *next_ran = shared_int();
    begin_capture(STDERR_FILENO);
    held.holder.on_done([](RequestRef) { throw std::logic_error("on the pool"); });
    held.holder.on_done([=](RequestRef) { open_gate(next_ran); });
    held.release();
    pass_gate(next_ran);
    held.holder.on_done([](RequestRef) { throw 1; });
    held.scheduler.shutdown();
    const char *written = end_capture();
    CHECK_MENTIONS(written, "exception in a callback: on the pool");
    CHECK_MENTIONS(written, "exception in a callback: threw something");
}

CASE(a_callback_that_is_refused_is_destroyed) {
    auto token = std::make_shared<int>();
    THROWN(TYMEAC_INVALID, Request().on_done([token](RequestRef) {}));
    CHECK_EQUAL(token.use_count(), 1);
}

CASE(an_event_loop_is_shown_tagged_requests_that_still_have_an_owner) {
    Held held;
    Request kept, notified;
    Request dropped = held.work.with_tag(&dropped).submit();
    kept = held.work.with_tag(&kept).submit();
    notified = held.scheduler.wait_for("key", patience, &notified);
    dropped = {};
    CHECK(!held.scheduler.next());
    auto next = [&] {
        CHECK(is_readable(held.scheduler.fd(), PATIENCE_MS));
        return held.scheduler.next().value();
    };

    held.release();
    RequestRef first = next();
    CHECK(first.tag() == &kept && first.output() == "2");
    held.scheduler.notify("key", "news");
    CHECK(next().tag() == &notified && notified.output() == "news");
    CHECK(!held.scheduler.next());
}

PROCESS_CASE(an_error_carries_the_post_mortem_and_outlives_everything) {
    std::optional<Error> aborted, exited;
    {
        Scheduler scheduler;
        auto work = scheduler.add_queue("work", isolation, [](std::string_view input) {
            fputs("last words\n", stderr);
            input == "abort" ? abort() : exit(3);
        });
        begin_capture(STDERR_FILENO);
        scheduler.start();
        aborted = THROWN(TYMEAC_WORKER_CRASH, work("abort"));
        Request request = work.submit("exit");
        exited = request.error();
        CHECK(strcmp(exited->what(), tymeac_error(request.handle())) == 0);
    }
    end_capture();
    CHECK(aborted->signal() == SIGABRT && aborted->exit_code() == -1);
    CHECK_MENTIONS(aborted->stack().c_str(), "abort");
    CHECK_MENTIONS(aborted->standard_error().c_str(), "last words");
    CHECK(exited->signal() == 0 && exited->exit_code() == 3);
}

CASE(in_a_forked_copy_a_wait_and_a_call_throw_and_the_scheduler_can_go) {
    static Held *original;
    Held held;
    original = &held;
    pid_t copy = fork_copy([] {
        CHECK_MENTIONS(THROWN(TYMEAC_FORKED, original->holder.output()).what(), "fork");
        THROWN(TYMEAC_FORKED, original->work());
        original->scheduler = Scheduler();
    });
    CHECK_EQUAL(await_end(copy), 0);
    held.release();
    CHECK(held.holder.output() == "0");
}

CASE(a_key_outlives_its_string_and_finds_what_was_delegated) {
    Held held;
    held.scheduler.set("work", {{"sync_min", 0}, {"sync_max", 0}});
    tymeac::Function keyed = held.work.with_key(std::string(100, 'k')).with_priority(1);
    Request first = keyed.delegate(), second = keyed.delegate();
    CHECK(!first.duplicate() && second.duplicate() && !first.eta());
    CHECK_STATUS(held.work.fetch(first.id()).status(), TYMEAC_PENDING);
    held.release();
    CHECK(second.output() == "1" && first.eta() == 0ms);
    CHECK(held.work.fetch_by_key(std::string(100, 'k'), true).result() == "1");
    CHECK(held.work.exists(first.id()) && !held.work.exists_by_key("other"));
    CHECK(held.work.fetch(first.id()).result() == "1");
    THROWN(TYMEAC_NOT_FOUND, static_cast<void>(held.work.fetch(first.id())));
    THROWN(TYMEAC_INVALID, static_cast<void>(held.work.with_key("").delegate()));
}

THREAD_CASE(a_scheduler_is_found_by_its_name) {
    Scheduler named("named");
    CHECK(tymeac::get("named").handle() == named.handle());
    THROWN(TYMEAC_NOT_FOUND, tymeac::get("nameless"));
}
