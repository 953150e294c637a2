// Functions of several parts, shared state and the operator's calls.

#include "cases.hpp"

namespace {

// "ship" comes after "price" and "stock". The input names the part that is to fail.
tymeac::Function declare_order(Scheduler &scheduler) {
    for (std::string name : {"price", "stock"})
        scheduler.add_queue(name, isolation, [name](std::string_view failing) {
            return failing == name ? throw std::runtime_error("no " + name) : name + " known";
        });
    scheduler.add_queue("ship", isolation, [](Job &job) {
        THROWN(TYMEAC_NOT_FOUND, job.part("ship"));
        return job.part("price").result() + ", " + job.part("stock").result();
    });
    auto order = scheduler.add_function("order", {"price", "stock", "ship"});
    scheduler.set_after("order", "ship", {"price", "stock"});
    return order;
}

std::string outcomes(const std::vector<RequestRef> &parts) {
    std::string text;
    for (RequestRef part : parts)
        text += part.queue() + "=" + tymeac_status_name(part.wait()) + " ";
    return text;
}

// Starts the scheduler, and runs `script(SchedulerRef)` here and then in a handler.
template <class Script> void run_in_host_and_handler(Script script) {
    Scheduler scheduler;
    auto front =
        scheduler.add_queue("front", isolation, [=](Job &job) { script(job.scheduler()); });
    scheduler.start();
    script(scheduler);
    front();
}

} // namespace

CASE(parts_are_read_by_name_or_in_order) {
    Scheduler scheduler;
    auto order = declare_order(scheduler);
    scheduler.start();

    Request good = order.submit(), bad = order.submit("stock");
    CHECK(good.part("ship").output() == "price known, stock known" && good.output().empty());
    CHECK(outcomes(bad.parts()) == "price=OK stock=FAILED ship=SKIPPED ");
    CHECK_MENTIONS(THROWN(TYMEAC_FAILED, bad.part("stock").output()).what(), "no stock");
    THROWN(TYMEAC_FAILED, bad.output());
    THROWN(TYMEAC_NOT_FOUND, bad.part("tax"));
}

CASE(an_agent_sees_how_the_other_parts_ended) {
    Scheduler scheduler;
    auto order = declare_order(scheduler);
    scheduler.add_queue("audit", isolation, [](Job &job) { return outcomes(job.parts()); });
    scheduler.set("order", {{"agent", "audit"}});
    scheduler.start();
    CHECK(order("price") == "price=FAILED stock=OK ship=SKIPPED ");
}

CASE(the_storage_tells_no_value_from_an_empty_one) {
    run_in_host_and_handler([](tymeac::SchedulerRef scheduler) {
        tymeac::Storage storage = scheduler.storage();
        CHECK(!storage.get("a") && !storage.remove("a") && storage.keys().empty());
        CHECK(storage.compare_and_set("a", std::nullopt, std::string_view()));
        CHECK(storage.get("a") == "" && !storage.compare_and_set("a", std::nullopt, "x"));
        storage.set("a", "x\0y"sv);
        CHECK(storage.get("a") == "x\0y"sv);
        CHECK(storage.add("bc"sv.substr(0, 1)) == 1 && storage.add("b", -5) == -4);
        THROWN(TYMEAC_INVALID, storage.add("a"));
        CHECK(storage.keys() == std::vector({"a"s, "b"s}));
        CHECK(storage.compare_and_set("a", storage.get("a"), std::nullopt) && storage.remove("b"));
    });
}

CASE(a_notification_ends_a_wait) {
    run_in_host_and_handler([](tymeac::SchedulerRef scheduler) {
        THROWN(TYMEAC_REQUEST_TIMEOUT, scheduler.wait_for("key", 0s).result());
        Request waiting = scheduler.wait_for("key");
        scheduler.notify("key", "first");
        scheduler.notify("key", "kept");
        CHECK(waiting.output() == "first" && scheduler.wait_for("key").result() == "kept");
    });
}

CASE(a_failed_post_is_stalled_until_it_is_retried_or_purged) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [](Job &job) {
        if (job.attempt() == 1)
            throw std::runtime_error("not yet");
        job.scheduler().notify("retried", job.id());
    });
    begin_capture(STDERR_FILENO);
    scheduler.start();
    work.post();
    work.post();
    AWAIT(scheduler.stalled().size() == 2);

    std::vector<tymeac::Stalled> stalled = scheduler.stalled();
    CHECK(stalled[0].name == "work" && stalled[0].error.status() == TYMEAC_FAILED);
    CHECK_MENTIONS(stalled[0].error.what(), "not yet");
    scheduler.retry(stalled[0].id);
    CHECK(scheduler.wait_for("retried", patience).result() == stalled[0].id);
    scheduler.purge(stalled[1].id);
    CHECK(scheduler.stalled().empty());
    THROWN(TYMEAC_NOT_FOUND, scheduler.purge(stalled[1].id));
    scheduler.shutdown();
    end_capture();
}

CASE(options_take_text_numbers_and_durations) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [](Job &job) { AWAIT(job.cancelled()); });
    scheduler.set("work", {{"min_workers", 1u}, {"stack_size", "4MiB"s}, {"run_timeout", 0.025s}});
    scheduler.set("work", {{"idle_timeout", tymeac::forever}});
    scheduler.start();
    CHECK_MENTIONS(THROWN(TYMEAC_RUN_TIMEOUT, work()).what(), "25ms");
    AWAIT(scheduler.shutdown());
}

CASE(mistakes_are_thrown_in_the_librarys_words) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, echo);
    CHECK_MENTIONS(THROWN(TYMEAC_NOT_FOUND, scheduler["wrok"]).what(), "\"work\"");
    CHECK_MENTIONS(THROWN(TYMEAC_INVALID, scheduler.set("work", {{"max_workers", -1}})).what(),
                   "max_workers");
    CHECK_MENTIONS(THROWN(TYMEAC_INVALID, scheduler["work\0 and more"sv]).what(), "NUL");
    THROWN(TYMEAC_NOT_FOUND, scheduler.add_function("both", {"work", "absent"}));
    scheduler.start();
    CHECK(scheduler.shutdown());
    THROWN(TYMEAC_SHUTDOWN, work());
    scheduler.start();
    CHECK(work("again") == "again");
}

PROCESS_CASE(a_shutdown_ends_what_outlasts_its_grace) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, [] { pause(); });
    scheduler.start();
    Request request = work.submit();
    CHECK(scheduler.shutdown(10ms));
    CHECK_STATUS(request.status(), TYMEAC_SHUTDOWN);
}

CASE(a_paused_queue_keeps_its_work_until_it_is_resumed) {
    Scheduler scheduler;
    auto work = scheduler.add_queue("work", isolation, echo);
    scheduler.start();
    scheduler.pause("work");
    Request request = work.submit("kept");
    CHECK_STATUS(request.wait(std::chrono::milliseconds(MOMENT_MS)), TYMEAC_PENDING);
    CHECK_MENTIONS(scheduler.stats().c_str(), "\"paused\"");
    scheduler.resume("work");
    CHECK(request.output() == "kept");
}

PROCESS_CASE(kill_ends_a_workers_job) {
    Scheduler scheduler;
    atomic_int *began = shared_int();
    auto work = scheduler.add_queue("work", isolation, [=] { open_gate(began), pause(); });
    scheduler.set("work", {{"max_workers", 1}});
    scheduler.start();
    Request request = work.submit();
    pass_gate(began);
    THROWN(TYMEAC_NOT_FOUND, scheduler.kill("work", first_worker(scheduler) + 100));
    scheduler.kill("work", first_worker(scheduler));
    THROWN(TYMEAC_WORKER_CRASH, request.output());
}

PROCESS_CASE(a_client_sees_a_job_and_cancels_it_and_the_host_hears_of_a_stall) {
    std::string name = "cpp-" + std::to_string(getpid());
    std::atomic<int> stalls{0};
    atomic_int *began = shared_int();
    Scheduler host(name);
    host.add_queue("work", isolation, [=] { open_gate(began), pause(); });
    host.on_event([&](const tymeac_event &it) { stalls += it.kind == std::string("stalled"); });
    host.start();
    Scheduler client = Scheduler::connect(name);
    Request request = client["work"].submit();
    pass_gate(began);
    CHECK_MENTIONS(client.snapshot("work").c_str(), request.id().c_str());
    CHECK_MENTIONS(client.stack("work", 1).c_str(), "pause");
    CHECK(!client.cancel(request.id()) && client.cancel(request.id(), true));
    THROWN(TYMEAC_CANCELLED, request.output());
    client["work"].with_timeout(1ms).post();
    AWAIT(stalls == 1);
    host.shutdown(0ms);
    THROWN(TYMEAC_INVALID, Scheduler::from_file("/dev/null"));
}
