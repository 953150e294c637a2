// Clients, configuration files, snapshots and events.

#include "plugin_builder.h"

static char name[32];

static void name_the_scheduler(void) {
    snprintf(name, sizeof name, "clients-%d", getpid());
    tymeac_free(scheduler);
    CHECK((scheduler = tymeac_new(name)));
}

CASE(a_client_calls_posts_delegates_and_cancels) {
    name_the_scheduler();
    CHECK(!tymeac_connect(name));
    CHECK_STATUS(tymeac_last_status(), TYMEAC_NOT_FOUND);
    start("sync_fast=1ms sync_slow=10ms");
    tymeac_scheduler *client = tymeac_connect(name);
    CHECK(client && !tymeac_lookup(client, "wrok"));
    CHECK_STATUS(tymeac_add_queue(client, "mine", isolation, obey, NULL), TYMEAC_INVALID);
    const tymeac_function *hosts = work;
    work = tymeac_lookup(client, "work");

    tymeac_request *request = submit(0, RETURN);
    CHECK_OK(tymeac_wait(request, -1));
    CHECK(output_is(request, &(task){.id = 0}, sizeof(task)));
    tymeac_request_free(request);
    CHECK_STATUS(tymeac_call(work, &(task){1, FAIL, 9}, sizeof(task), NULL, &request),
                 TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), 9);
    tymeac_request_free(request);

    tymeac_call_options keyed = TYMEAC_CALL_OPTIONS_INIT;
    keyed.key = "the same";
    tymeac_request *delegated, *waiting;
    tymeac_delegate(work, &(task){2, HOLD, 0}, sizeof(task), &keyed, &delegated);
    CHECK_OK(tymeac_submit(hosts, &(task){3, RETURN, 0}, sizeof(task), &keyed, &request));
    CHECK(tymeac_is_duplicate(request));
    CHECK_OK(tymeac_cancel(waiting = submit(4, RETURN), false));
    CHECK_OK(tymeac_post(work, &(task){.id = 5}, sizeof(task), NULL));
    release(2);
    FINISH(request, TYMEAC_OK);
    FINISH(delegated, TYMEAC_OK);
    FINISH(waiting, TYMEAC_CANCELLED);
    AWAIT(seen->returned[5]);
    CHECK_EQUAL(seen->runs[3] + seen->runs[4], 0);
    tymeac_free(client);
}

CASE(a_clients_event_loop_hears_of_its_requests) {
    name_the_scheduler();
    start("");
    tymeac_scheduler *client = tymeac_connect(name);
    work = tymeac_lookup(client, "work");
    tymeac_call_options tagged = TYMEAC_CALL_OPTIONS_INIT;
    tagged.tag = name;
    tymeac_request *request = submit_with((task){.action = HOLD}, tagged);
    CHECK(!is_readable(tymeac_fd(client), MOMENT_MS));
    release(0);
    CHECK(is_readable(tymeac_fd(client), PATIENCE_MS) && tymeac_next(client) == request);
    FINISH(request, TYMEAC_OK);
    tymeac_free(client);
}

static void serve_until_killed(void) {
    start("");
    for (;;)
        pause();
}

THREAD_CASE(a_client_loses_its_host_by_name_and_finds_the_next) {
    name_the_scheduler();
    pid_t first = fork_copy(serve_until_killed);
    tymeac_scheduler *client;
    AWAIT((client = tymeac_connect(name)));
    work = tymeac_lookup(client, "work");
    tymeac_request *request = hold(0);
    kill(first, SIGKILL);
    await_end(first);
    FINISH(request, TYMEAC_CONNECTION_LOST);
    CHECK_STATUS(call(1, RETURN), TYMEAC_CONNECTION_LOST);
    CHECK_STATUS(tymeac_start(client), TYMEAC_CONNECTION_LOST);
    const tymeac_function *remote = work;
    start("");
    work = remote;
    CHECK_OK(call(1, RETURN));
    tymeac_free(client);
}

CASE(a_snapshot_has_the_ids_to_cancel) {
    start("");
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    char *snapshot = tymeac_snapshot(scheduler, "work", 10);
    CHECK_MENTIONS(strstr(snapshot, "\"running\":"), tymeac_request_id(running).text);
    CHECK_MENTIONS(strstr(snapshot, "\"running\":"), tymeac_request_id(waiting).text);
    free(snapshot);
    CHECK(!tymeac_snapshot(scheduler, "wrok", 10));
    CHECK_OK(tymeac_cancel_id(scheduler, tymeac_request_id(waiting).text, false));
    CHECK_STATUS(tymeac_cancel_id(scheduler, tymeac_request_id(waiting).text, false),
                 TYMEAC_NOT_FOUND);
    CHECK_STATUS(tymeac_cancel_id(scheduler, tymeac_request_id(running).text, false),
                 TYMEAC_PENDING);
    char *stack = tymeac_stack(scheduler, "work", 1);
    CHECK_MENTIONS(stack ? stack : tymeac_last_error(),
                   isolation == TYMEAC_PROCESS ? "pass_gate" : "thread");
    free(stack);
    release(0);
    FINISH(running, TYMEAC_OK);
    FINISH(waiting, TYMEAC_CANCELLED);
}

static void count_event(const tymeac_event *event, void *counts) {
    CHECK(event->size == sizeof *event && strcmp(event->queue, "work") == 0);
    CHECK_MENTIONS(event->message, "SIGABRT");
    ((atomic_int *)counts)[strcmp(event->kind, "crash") == 0 ? 0 : 1]++;
}

PROCESS_CASE(events_go_to_the_callback_instead_of_standard_error) {
    static atomic_int counts[2];
    CHECK_OK(tymeac_on_event(scheduler, count_event, counts));
    start("");
    begin_capture(STDERR_FILENO);
    CHECK_STATUS(call(0, ABORT), TYMEAC_WORKER_CRASH);
    CHECK_OK(tymeac_post(work, &(task){1, ABORT, 0}, sizeof(task), NULL));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(!strstr(end_capture(), "tymeac"));
    CHECK(counts[0] == 2 && counts[1] == 1);
}

static tymeac_scheduler *from_text(const char *option) {
    char path[] = "/tmp/tymeac-XXXXXX";
    int file = mkstemp(path);
    dprintf(file, "[queues.echo]\nplugin = '%s:echo'\nisolation = '%s'\n%s", plugin_path(),
            isolation == TYMEAC_PROCESS ? "process" : "thread", option);
    tymeac_scheduler *made = tymeac_new_from_file(path);
    close(file), unlink(path);
    return made;
}

CASE(a_file_makes_a_scheduler_or_names_its_mistake) {
    build_plugin("basics.c");
    CHECK(!from_text("capacty = 7"));
    CHECK_MENTIONS(tymeac_last_error(), ":4:1: ");
    tymeac_free(scheduler);
    CHECK((scheduler = from_text("capacity = 7")));
    CHECK_OK(tymeac_start(scheduler));
    CHECK_REPLY(tymeac_lookup(scheduler, "echo"), "hello", "hello");
    CHECK_EQUAL(statistic("capacity"), 7);
}
