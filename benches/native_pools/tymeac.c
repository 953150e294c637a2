// Tymeac under either isolation, with default options but for the worker count.
#include "pool.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <tymeac.h>

static tymeac_scheduler *scheduler;
// Two queues, since a post's handler makes no reply. Workers start only in the one that is used.
static const tymeac_function *posts, *calls;

static void check(tymeac_status status) {
    if (status != TYMEAC_OK)
        errx(1, "%s: %s", tymeac_status_name(status), tymeac_last_error());
}

static uint64_t decode(tymeac_bytes bytes) {
    uint64_t value;
    if (bytes.len != sizeof value)
        errx(1, "a payload has %zu bytes", bytes.len);
    memcpy(&value, bytes.data, sizeof value);
    return value;
}

static int on_post(tymeac_job *job, void *user_data) {
    (void)user_data;
    handle_post(decode(tymeac_job_input(job)));
    return 0;
}

static int on_call(tymeac_job *job, void *user_data) {
    (void)user_data;
    uint64_t reply = handle_call(decode(tymeac_job_input(job)));
    return tymeac_job_reply(job, &reply, sizeof reply);
}

static void add_queue(const char *name, tymeac_isolation isolation, tymeac_handler handler,
                      unsigned workers) {
    char max_workers[16];
    snprintf(max_workers, sizeof max_workers, "%u", workers);
    check(tymeac_add_queue(scheduler, name, isolation, handler, NULL));
    check(tymeac_set(scheduler, name, "max_workers", max_workers));
}

static void *start(tymeac_isolation isolation, unsigned workers) {
    scheduler = tymeac_new(NULL);
    if (!scheduler)
        errx(1, "%s", tymeac_last_error());
    add_queue("posts", isolation, on_post, workers);
    add_queue("calls", isolation, on_call, workers);
    check(tymeac_start(scheduler));
    posts = tymeac_lookup(scheduler, "posts");
    calls = tymeac_lookup(scheduler, "calls");
    return scheduler;
}

static void *start_threads(unsigned workers) { return start(TYMEAC_THREAD, workers); }

static void *start_processes(unsigned workers) { return start(TYMEAC_PROCESS, workers); }

static void post(void *self, uint64_t value) {
    (void)self;
    check(tymeac_post(posts, &value, sizeof value, NULL));
}

static uint64_t call(void *self, uint64_t value) {
    (void)self;
    tymeac_request *request;
    check(tymeac_call(calls, &value, sizeof value, NULL, &request));
    uint64_t reply = decode(tymeac_output(request));
    tymeac_request_free(request);
    return reply;
}

static void stop(void *self) { tymeac_free(self); }

const struct pool pool_tymeac_thread = {start_threads, post, call, stop};
const struct pool pool_tymeac_process = {start_processes, post, call, stop};
