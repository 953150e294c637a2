// Plugins that between them do all that a handler can, through the table. A check that does not
// hold fails the job, and is its message.

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tymeac_plugin.h>

#define REQUIRE(condition)                                                                         \
    if (!(condition))                                                                              \
    return tymeac_job_fail(job, #condition)
#define HANDLER(name) int name(tymeac_job *job, __attribute__((unused)) void *user_data)

static bool spells(tymeac_bytes bytes, const char *text) {
    return bytes.len == strlen(text) && memcmp(bytes.data, text, bytes.len) == 0;
}

// Gives a job the outcome of a request, which it frees.
static int pass_on(tymeac_job *job, tymeac_request *request) {
    int code = tymeac_wait(request, -1) == TYMEAC_OK
                   ? tymeac_job_reply(job, tymeac_output(request).data, tymeac_output(request).len)
                   : tymeac_job_fail(job, tymeac_error(request));
    tymeac_request_free(request);
    return code;
}

static tymeac_request *submit_to_inner(tymeac_job *job, const tymeac_call_options *options) {
    tymeac_bytes input = tymeac_job_input(job);
    tymeac_request *request;
    const tymeac_function *inner = tymeac_lookup(tymeac_job_scheduler(job), "inner");
    tymeac_submit(inner, input.data, input.len, options, &request);
    return request;
}

// These four each reply as the function "inner" does.

HANDLER(call_inner) {
    tymeac_bytes input = tymeac_job_input(job);
    tymeac_request *request;
    const tymeac_function *inner = tymeac_lookup(tymeac_job_scheduler(job), "inner");
    tymeac_call(inner, input.data, input.len, NULL, &request);
    return request ? pass_on(job, request) : (int)tymeac_job_fail(job, tymeac_last_error());
}

static void finish_job(tymeac_request *request, void *job) {
    tymeac_job_finish(job, pass_on(job, request));
}

HANDLER(defer_to_callback) {
    tymeac_request *request = submit_to_inner(job, NULL);
    REQUIRE(request);
    return tymeac_on_done(request, finish_job, tymeac_job_defer(job));
}

static void *call_and_finish(void *job) {
    tymeac_job_finish(job, call_inner(job, NULL));
    return NULL;
}

HANDLER(defer_to_thread) {
    pthread_t thread;
    pthread_create(&thread, NULL, call_and_finish, tymeac_job_defer(job));
    return pthread_detach(thread);
}

HANDLER(poll_for_inner) {
    tymeac_scheduler *scheduler = tymeac_job_scheduler(job);
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.tag = job;
    struct pollfd ended = {.fd = tymeac_fd(scheduler), .events = POLLIN};
    tymeac_request *request = submit_to_inner(job, &options);
    REQUIRE(poll(&ended, 1, 20000) == 1);
    REQUIRE(tymeac_next(scheduler) == request && tymeac_tag(request) == job);
    return pass_on(job, request);
}

// Its input names a scheduler. Replies with what was delegated to "inner" there with the key "k".
HANDLER(fetch_inner) {
    char name[64] = "";
    memcpy(name, tymeac_job_input(job).data, tymeac_job_input(job).len);
    const tymeac_function *inner = tymeac_lookup(tymeac_get(name), "inner");
    tymeac_request *request;
    REQUIRE(tymeac_exists(inner, NULL, "k"));
    REQUIRE(tymeac_fetch(inner, NULL, "k", false, &request) == TYMEAC_OK);
    REQUIRE(tymeac_eta_ms(request) == 0 && !tymeac_is_duplicate(request));
    return pass_on(job, request);
}

// Replies with the value of the key "asked", and stores its input as "told".
HANDLER(swap_values) {
    tymeac_scheduler *scheduler = tymeac_job_scheduler(job);
    tymeac_bytes input = tymeac_job_input(job);
    char *value;
    size_t len;
    if (tymeac_storage_get(scheduler, "asked", &value, &len) != TYMEAC_OK)
        return tymeac_job_fail(job, tymeac_status_name(tymeac_last_status()));
    tymeac_job_reply(job, value, len);
    free(value);
    return tymeac_storage_set(scheduler, "told", input.data, input.len);
}

static void count_key(const char *key, void *count) { *(int *)count += strcmp(key, "own") == 0; }

HANDLER(use_storage) {
    tymeac_scheduler *scheduler = tymeac_job_scheduler(job);
    int64_t sum;
    bool swapped;
    int count = 0;
    tymeac_bytes seven = {(const uint8_t *)"7", 1}, nine = {(const uint8_t *)"9", 1};
    REQUIRE(tymeac_storage_add(scheduler, "own", 7, &sum) == TYMEAC_OK && sum == 7);
    tymeac_storage_compare_and_set(scheduler, "own", &nine, &nine, &swapped);
    REQUIRE(!swapped);
    tymeac_storage_compare_and_set(scheduler, "own", &seven, &nine, &swapped);
    REQUIRE(swapped);
    REQUIRE(tymeac_storage_keys(scheduler, count_key, &count) == TYMEAC_OK && count == 1);
    REQUIRE(tymeac_storage_remove(scheduler, "own") == TYMEAC_OK);
    REQUIRE(tymeac_storage_remove(scheduler, "own") == TYMEAC_NOT_FOUND);
    return 0;
}

// Notifies "question" with its input, and replies with the notification "answer".
HANDLER(converse) {
    tymeac_scheduler *scheduler = tymeac_job_scheduler(job);
    tymeac_bytes input = tymeac_job_input(job);
    tymeac_request *answer;
    REQUIRE(tymeac_wait_for(scheduler, "answer", NULL, &answer) == TYMEAC_OK);
    REQUIRE(tymeac_notify(scheduler, "question", input.data, input.len) == TYMEAC_OK);
    return pass_on(job, answer);
}

static int describe(char *text, tymeac_request *part) {
    const char *status = tymeac_status_name(tymeac_wait(part, -1));
    tymeac_bytes queue = tymeac_part_queue(part), output = tymeac_output(part);
    return sprintf(text, "%.*s:%s:%.*s ", (int)queue.len, queue.data, status, (int)output.len,
                   output.data);
}

// Replies with "QUEUE:STATUS:OUTPUT " for each part that it comes after, and then its input.
HANDLER(audit) {
    char text[512], *end = text;
    tymeac_request *part;
    for (size_t index = 0; (part = tymeac_job_part_at(job, index)); index++) {
        REQUIRE(strcmp(tymeac_request_id(part).text, tymeac_job_id(job).text) == 0);
        end += describe(end, part);
    }
    REQUIRE(tymeac_job_part(job, "first") == tymeac_job_part_at(job, 0));
    end += sprintf(end, "%.*s", (int)tymeac_job_input(job).len, tymeac_job_input(job).data);
    return tymeac_job_reply(job, text, end - text);
}

// The same for the parts of a request of its own to "inner".
HANDLER(list_inner_parts) {
    char text[512], *end = text;
    tymeac_request *request = submit_to_inner(job, NULL), *part;
    for (size_t index = 0; (part = tymeac_part_at(request, index)); index++)
        end += describe(end, part);
    REQUIRE(spells(tymeac_part_queue(tymeac_part(request, "first")), "first"));
    tymeac_request_free(request);
    return tymeac_job_reply(job, text, end - text);
}

// Expects "inner" to be `serve` of versioned.c in a process, and its own input to be "crash".
HANDLER(read_post_mortem) {
    tymeac_request *request = submit_to_inner(job, NULL);
    REQUIRE(tymeac_wait(request, -1) == TYMEAC_WORKER_CRASH);
    REQUIRE(tymeac_error_signal(request) == 6 && tymeac_error_exit_code(request) == -1);
    REQUIRE(tymeac_error_code(request) == 0);
    REQUIRE(strstr(tymeac_error_stack(request), "serve"));
    REQUIRE(strcmp(tymeac_error_stderr(request), "the last words\n") == 0);
    tymeac_request_free(request);
    return 0;
}

static void note_id(const tymeac_stalled_request *request, void *id) {
    *(tymeac_id *)id = request->id;
}

static tymeac_id await_stalled(tymeac_scheduler *scheduler) {
    tymeac_id id = {""};
    while (tymeac_stalled(scheduler, note_id, &id) == TYMEAC_OK && !*id.text)
        usleep(1000);
    return id;
}

// Expects "inner" to fail.
HANDLER(operate) {
    tymeac_scheduler *scheduler = tymeac_job_scheduler(job);
    REQUIRE(tymeac_job_attempt(job) == 1 && !tymeac_job_cancelled(job));
    REQUIRE(tymeac_pause(scheduler, "inner") == TYMEAC_OK);
    char *stats = tymeac_stats(scheduler);
    REQUIRE(strstr(stats, "\"paused\""));
    free(stats);
    tymeac_request *request = submit_to_inner(job, NULL);
    REQUIRE(tymeac_cancel(request, false) == TYMEAC_OK);
    tymeac_request_free(request);
    REQUIRE(tymeac_resume(scheduler, "inner") == TYMEAC_OK);

    REQUIRE(tymeac_post(tymeac_lookup(scheduler, "inner"), "", 0, NULL) == TYMEAC_OK);
    REQUIRE(tymeac_stalled_retry(scheduler, await_stalled(scheduler).text) == TYMEAC_OK);
    REQUIRE(tymeac_stalled_purge(scheduler, await_stalled(scheduler).text) == TYMEAC_OK);

    REQUIRE(tymeac_kill(scheduler, "inner", 99) == TYMEAC_NOT_FOUND);
    REQUIRE(tymeac_set(scheduler, "inner", "capasity", "1") != TYMEAC_OK);
    REQUIRE(strstr(tymeac_last_error(), "capacity"));
    tymeac_job_retire(job);
    return 0;
}
