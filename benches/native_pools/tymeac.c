// Tymeac under either isolation, with default options but for the worker count.
#include "pool.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <tymeac.h>

static const char *const part_queues[PARTS] = {"first", "second", "third"};

static tymeac_scheduler *scheduler;
// What the harness posts to, and what it calls in any shape. Workers start only where there is
// work.
static const tymeac_function *posts, *calls;
static enum shape shape_in_use;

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

// Frees the request, which has succeeded.
static uint64_t take_reply(tymeac_request *request) {
    uint64_t reply = decode(tymeac_output(request));
    tymeac_request_free(request);
    return reply;
}

static uint64_t call_function(const tymeac_function *function, uint64_t value) {
    tymeac_request *request;
    check(tymeac_call(function, &value, sizeof value, NULL, &request));
    return take_reply(request);
}

static int on_nested(tymeac_job *job, void *user_data) {
    (void)user_data;
    uint64_t value = decode(tymeac_job_input(job));
    handle_post(value);
    uint64_t reply = call_function(tymeac_job_state(job), value);
    return tymeac_job_reply(job, &reply, sizeof reply);
}

static int find_inner(tymeac_job *job, void *user_data, void **state) {
    (void)user_data;
    *state = (void *)tymeac_lookup(tymeac_job_scheduler(job), "inner");
    return *state ? 0 : tymeac_job_fail(job, tymeac_last_error());
}

static void finish(void *job, uint64_t reply) {
    check(tymeac_job_finish(job, tymeac_job_reply(job, &reply, sizeof reply)));
}

static int on_deferred(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_job *deferred = tymeac_job_defer(job);
    if (!deferred)
        return tymeac_job_fail(job, tymeac_last_error());
    handle_deferred(decode(tymeac_job_input(job)), finish, deferred);
    return 0;
}

static void add_queue(const char *name, tymeac_isolation isolation, tymeac_handler handler,
                      unsigned workers) {
    char max_workers[16];
    snprintf(max_workers, sizeof max_workers, "%u", workers);
    check(tymeac_add_queue(scheduler, name, isolation, handler, NULL));
    check(tymeac_set(scheduler, name, "max_workers", max_workers));
}

static void declare(tymeac_isolation isolation, unsigned workers, enum shape shape) {
    switch (shape) {
    case SHAPE_METERED:
        add_queue("calls", isolation, on_call, workers);
        check(tymeac_set(scheduler, NULL, "max_in_flight", "10000"));
        check(tymeac_set(scheduler, "calls", "slow_threshold", "1s"));
        break;
    case SHAPE_KEYED:
    case SHAPE_DELEGATED:
    case SHAPE_ELSEWHERE:
    case SHAPE_PLAIN:
        // Two queues, since a post's handler makes no reply.
        add_queue("posts", isolation, on_post, workers);
        add_queue("calls", isolation, on_call, workers);
        break;
    case SHAPE_PARTS:
        for (int part = 0; part < PARTS; part++)
            add_queue(part_queues[part], isolation, on_call, workers / PARTS);
        check(tymeac_add_function(scheduler, "calls", part_queues, PARTS));
        break;
    case SHAPE_NESTED:
        add_queue("inner", isolation, on_call, workers);
        add_queue("calls", isolation, on_nested, workers);
        check(tymeac_set_hooks(scheduler, "calls", find_inner, NULL));
        break;
    case SHAPE_DEFERRED:
        add_queue("calls", isolation, on_deferred, workers);
        break;
    }
}

static void *start(tymeac_isolation isolation, unsigned workers, enum shape shape) {
    scheduler = tymeac_new(NULL);
    if (!scheduler)
        errx(1, "%s", tymeac_last_error());
    declare(isolation, workers, shape);
    shape_in_use = shape;
    check(tymeac_start(scheduler));
    posts = tymeac_lookup(scheduler, "posts");
    calls = tymeac_lookup(scheduler, "calls");
    return scheduler;
}

static void *start_threads(unsigned workers, enum shape shape) {
    return start(TYMEAC_THREAD, workers, shape);
}

static void *start_processes(unsigned workers, enum shape shape) {
    return start(TYMEAC_PROCESS, workers, shape);
}

static void post(void *self, uint64_t value) {
    (void)self;
    check(tymeac_post(posts, &value, sizeof value, NULL));
}

static uint64_t call_with_key(uint64_t value) {
    char key[24];
    snprintf(key, sizeof key, "%llu", (unsigned long long)value);
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.key = key;
    tymeac_request *request;
    check(tymeac_call(calls, &value, sizeof value, &options, &request));
    return take_reply(request);
}

// Load is light, so it must come back finished.
static uint64_t delegate(uint64_t value) {
    tymeac_request *request;
    check(tymeac_delegate(calls, &value, sizeof value, NULL, &request));
    return take_reply(request);
}

static uint64_t call(void *self, uint64_t value) {
    (void)self;
    return shape_in_use == SHAPE_KEYED       ? call_with_key(value)
           : shape_in_use == SHAPE_DELEGATED ? delegate(value)
                                             : call_function(calls, value);
}

static void call_parts(void *self, uint64_t value, uint64_t replies[PARTS]) {
    (void)self;
    tymeac_request *request;
    check(tymeac_call(calls, &value, sizeof value, NULL, &request));
    for (size_t part = 0; part < PARTS; part++)
        replies[part] = decode(tymeac_output(tymeac_part_at(request, part)));
    tymeac_request_free(request);
}

static void call_deferred(void *self, uint64_t values[DEFERRED_PER_BATCH]) {
    (void)self;
    tymeac_request *requests[DEFERRED_PER_BATCH];
    for (int index = 0; index < DEFERRED_PER_BATCH; index++)
        check(tymeac_submit(calls, &values[index], sizeof *values, NULL, &requests[index]));
    for (int index = 0; index < DEFERRED_PER_BATCH; index++) {
        check(tymeac_wait(requests[index], -1));
        values[index] = take_reply(requests[index]);
    }
}

static void stop(void *self) { tymeac_free(self); }

// To its caller, a nested call is a call like any other.
const struct pool pool_tymeac_thread = {start_threads, post,          call, call_parts,
                                        call,          call_deferred, stop};
const struct pool pool_tymeac_process = {start_processes, post, call, call_parts, call,
                                         call_deferred,   stop};
