// Plugins in a C host: loading them, and what they can do through their table.

#include "plugin_builder.h"

static int shout(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes input = tymeac_job_input(job);
    char text[32];
    return tymeac_job_reply(job, text, sprintf(text, "%.*s!", (int)input.len, input.data));
}

static int give_up(tymeac_job *job, void *user_data) {
    (void)user_data;
    return tymeac_job_fail(job, "given up");
}

CASE(a_plugin_replies_fails_and_has_hooks) {
    build_plugin("basics.c");
    const tymeac_function *echo = add_plugin("echo", "echo", ""),
                          *refuse = add_plugin("refuse", "refuse", ""),
                          *recite = add_plugin("recite", "recite", "config=poem");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_REPLY(echo, "hello", "hello");
    CHECK_REPLY(recite, "", "poem");

    tymeac_request *request;
    CHECK_STATUS(tymeac_call(refuse, "", 0, NULL, &request), TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), 42);
    CHECK_MENTIONS(tymeac_error(request), "not today");
    tymeac_request_free(request);

    CHECK_OK(tymeac_shutdown(scheduler, -1));
    char *closed;
    CHECK_OK(tymeac_storage_get(scheduler, "closed", &closed, NULL));
    CHECK_MENTIONS(closed, "poem");
    free(closed);
}

static void *keep_allocating(void *is_over) {
    while (!*(atomic_bool *)is_over)
        free(tymeac_stats(scheduler));
    return NULL;
}

static void *add_echo(void *unused) {
    work = add_plugin("work", "echo", "min_workers=1");
    CHECK_REPLY(work, "first", "first");
    return unused;
}

CASE(a_plugin_is_added_to_a_running_host_by_a_thread_that_then_ends) {
    build_plugin("basics.c");
    CHECK_OK(tymeac_start(scheduler));
    atomic_bool is_over = false;
    pthread_t busy = spawn(keep_allocating, &is_over);
    pthread_join(spawn(add_echo, NULL), NULL);
    is_over = true;
    pthread_join(busy, NULL);
    CHECK_REPLY(work, "second", "second");
    CHECK_EQUAL(statistic("id"), 1);
}

CASE(a_plugin_makes_nested_requests_in_each_way) {
    const char *const symbols[] = {"call_inner", "defer_to_callback", "defer_to_thread",
                                   "poll_for_inner"};
    build_plugin("table.c");
    add_queue("inner", shout, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    for (int i = 0; i < COUNT(symbols); i++)
        CHECK_REPLY(add_plugin(symbols[i], symbols[i], ""), "hey", "hey!");
}

CASE(a_plugin_uses_the_storage_and_notifications_and_operates_a_queue) {
    build_plugin("table.c");
    add_queue("inner", give_up, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_REPLY(add_plugin("storage", "use_storage", ""), "", "");

    CHECK_OK(tymeac_notify(scheduler, "answer", "me", 2));
    CHECK_REPLY(add_plugin("converse", "converse", ""), "who?", "me");
    tymeac_request *question;
    CHECK_OK(tymeac_wait_for(scheduler, "question", NULL, &question));
    CHECK(tymeac_wait(question, PATIENCE_MS) == TYMEAC_OK && output_is(question, "who?", 4));
    tymeac_request_free(question);

    CHECK_REPLY(add_plugin("operate", "operate", ""), "", "");
}

CASE(a_plugin_reads_the_parts_before_it_and_those_of_its_own_request) {
    build_plugin("table.c");
    add_queue("first", shout, NULL, "");
    add_queue("second", give_up, NULL, "");
    add_plugin("audit", "audit", "");
    CHECK_OK(tymeac_add_function(scheduler, "inner", (const char *[]){"first", "second"}, 2));
    CHECK_OK(tymeac_start(scheduler));
    CHECK_REPLY(add_plugin("list", "list_inner_parts", ""), "a", "first:OK:a! second:FAILED: ");
    set_options("inner", "agent=audit");
    CHECK_REPLY(tymeac_lookup(scheduler, "inner"), "b", "first:OK:b! second:FAILED: b");
}

CASE(a_plugin_whose_file_is_missing_and_then_cut_short_starts_once_it_is_whole) {
    work = add_plugin("work", "serve", "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_STATUS(tymeac_call(work, "", 0, NULL, NULL), TYMEAC_STARTUP);
    CHECK_MENTIONS(tymeac_last_error(), plugin_path());
    CHECK_MENTIONS(tymeac_last_error(), "No such file");

    int file = creat(plugin_path(), 0600), whole = open("/proc/self/exe", O_RDONLY);
    char head[2000];
    CHECK(read(whole, head, sizeof head) == sizeof head && write(file, head, sizeof head) > 0);
    close(file), close(whole);
    AWAIT(tymeac_call(work, "", 0, NULL, NULL) != TYMEAC_OK &&
          strstr(tymeac_last_error(), "cut short"));

    build_plugin("versioned.c");
    await_recovery();
    CHECK(truncate(plugin_path(), 0) == 0);
    CHECK_REPLY(work, "", "1");
}

PROCESS_CASE(a_plugins_crash_is_explained_and_its_killed_template_comes_back) {
    build_plugin("-g versioned.c");
    work = add_plugin("work", "serve", "");
    CHECK(unlink(plugin_path()) == 0);
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request;
    begin_capture(STDERR_FILENO);
    CHECK_STATUS(tymeac_call(work, "crash", 5, NULL, &request), TYMEAC_WORKER_CRASH);
    end_capture();
    CHECK_MENTIONS(tymeac_error_stack(request), "versioned.c:");
    CHECK_MENTIONS(tymeac_error_stderr(request), "the last words");
    tymeac_request_free(request);

    CHECK_OK(tymeac_submit(work, "hold", 4, NULL, &request));
    AWAIT(counter("held"));
    CHECK(kill(parent_of((pid_t)statistic("pid")), SIGKILL) == 0);
    FINISH(request, TYMEAC_WORKER_CRASH);
    CHECK_REPLY(work, "", "1");
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    AWAIT(reap_orphans());
}

#define CHECK_REFUSED(call, words)                                                                 \
    (CHECK_STATUS(call, TYMEAC_INVALID), CHECK_MENTIONS(tymeac_last_error(), words))

CASE(wrong_arguments_add_no_plugin) {
    const char *path = plugin_path();
    CHECK_REFUSED(tymeac_add_plugin_queue(NULL, "work", isolation, path, "echo"), "scheduler is");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, NULL, isolation, path, "echo"), "name is");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", 3, path, "echo"), "isolation is 3");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", isolation, NULL, "echo"), "library");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", isolation, path, NULL), "symbol is");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", isolation, "", "echo"), "library");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", isolation, path, ""), "a symbol");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", isolation, path, "\xff"), "UTF-8");
    CHECK(!tymeac_lookup(scheduler, "work"));
    CHECK_STATUS(tymeac_last_status(), TYMEAC_NOT_FOUND);

    add_plugin("work", "echo", "");
    CHECK_REFUSED(tymeac_add_plugin_queue(scheduler, "work", isolation, path, "echo"), "work");
    CHECK_REFUSED(tymeac_set_hooks(scheduler, "work", NULL, NULL), "its own hooks");
    CHECK_REFUSED(tymeac_reload(NULL, "work", NULL), "scheduler is NULL");
    CHECK_REFUSED(tymeac_reload(scheduler, NULL, NULL), "queue is NULL");
    CHECK_REFUSED(tymeac_reload(scheduler, "\xff", NULL), "UTF-8");
    CHECK_REFUSED(tymeac_reload(scheduler, "work", ""), "library");
    CHECK_STATUS(tymeac_reload(scheduler, "wrok", NULL), TYMEAC_NOT_FOUND);
    CHECK_MENTIONS(tymeac_last_error(), "\"work\"");
    add_queue("inner", shout, NULL, "");
    CHECK_REFUSED(tymeac_reload(scheduler, "inner", path), "nothing to load");
}
