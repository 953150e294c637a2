// The symbols of plugin/, loaded from the folder in which test_cpp.py has built them.

#include "cases.hpp"

namespace {

tymeac::Function add(Scheduler &scheduler, const char *symbol) {
    auto function = scheduler.add_plugin_queue(symbol, isolation, "./first.so", symbol);
    scheduler.set(symbol, {{"max_workers", 1}});
    return function;
}

} // namespace

CASE(a_plugin_exports_functions_and_closures_whose_exceptions_fail_requests) {
    Scheduler scheduler;
    auto twice = add(scheduler, "twice"), count = add(scheduler, "count");
    scheduler.start();
    CHECK(twice("21") == "42");
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, twice("many")).what(), "stoi");
    CHECK(count() == "5" && count() == "10");
}

CASE(a_plugins_worker_has_state_and_hooks) {
    Scheduler scheduler;
    auto greet = add(scheduler, "greet");
    scheduler.set("greet", {{"config", "hello"}});
    scheduler.start();
    CHECK(greet("world") == "hello, world");
    CHECK(!scheduler.storage().get("closed"));
    CHECK(scheduler.shutdown());
    CHECK(scheduler.storage().get("closed") == "hello");
}

CASE(a_closure_that_cannot_be_made_is_a_startup_error) {
    Scheduler scheduler;
    auto unmade = add(scheduler, "unmade");
    begin_capture(STDERR_FILENO);
    scheduler.start();
    Error error = THROWN(TYMEAC_STARTUP, unmade());
    end_capture();
    CHECK_MENTIONS(error.what(), "stoi");
}

CASE(a_plugin_defers_and_makes_requests_of_its_host) {
    Scheduler scheduler;
    scheduler.add_queue("echo", TYMEAC_THREAD, echo);
    auto forward = add(scheduler, "forward");
    add(scheduler, "twice");
    scheduler.start();
    CHECK(forward("echo") == "4" && forward("twice") == "8");
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, forward("absent")).what(), "absent");
}

PROCESS_CASE(reload_takes_another_library_or_the_same_one_again) {
    Scheduler scheduler;
    auto count = add(scheduler, "count");
    scheduler.start();
    CHECK(count() == "5");
    scheduler.reload("count");
    CHECK(count() == "5");
    scheduler.reload("count", "./second.so");
    CHECK(count() == "the second build");
    THROWN(TYMEAC_STARTUP, scheduler.reload("count", "./absent.so"));
    CHECK(count() == "the second build");
}
