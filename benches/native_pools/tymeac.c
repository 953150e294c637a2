// Tymeac under either isolation, with default options but for the worker count.
#include "pool.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <tymeac.h>
#include <unistd.h>

static const char *const part_queues[PARTS] = {"first", "second", "third"};

static tymeac_scheduler *scheduler;
// What the harness posts to. What it calls is its `self`. Workers start only where there is work.
static const tymeac_function *posts;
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

static int on_echo(tymeac_job *job, void *user_data) {
    (void)user_data;
    handle_post(0);
    tymeac_bytes input = tymeac_job_input(job);
    return tymeac_job_reply(job, input.data, input.len);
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

static void set_both(const char *option, const char *value) {
    check(tymeac_set(scheduler, "posts", option, value));
    check(tymeac_set(scheduler, "calls", option, value));
}

static void declare(tymeac_isolation isolation, unsigned workers, enum shape shape) {
    switch (shape) {
    case SHAPE_METERED:
    case SHAPE_TIMED:
        // Two queues, since a post's handler makes no reply.
        add_queue("posts", isolation, on_post, workers);
        add_queue("calls", isolation, on_call, workers);
        if (shape == SHAPE_METERED) {
            check(tymeac_set(scheduler, NULL, "max_in_flight", "1000000"));
            set_both("slow_threshold", "1s");
        } else {
            set_both("timeout", "60s");
            set_both("run_timeout", "60s");
        }
        break;
    case SHAPE_POSTS:
    case SHAPE_RANKED:
        add_queue("posts", isolation, on_post, workers);
        break;
    case SHAPE_BYTES:
        add_queue("calls", isolation, on_echo, workers);
        break;
    case SHAPE_PLUGIN:
        check(tymeac_add_plugin_queue(scheduler, "calls", isolation, PLUGIN, "increment"));
        check(tymeac_set(scheduler, "calls", "max_workers", "1"));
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
    default:
        add_queue("calls", isolation, on_call, workers);
    }
}

static void make_scheduler(const char *name) {
    if (!(scheduler = tymeac_new(name)))
        errx(1, "%s", tymeac_last_error());
}

static void *start(const char *name, tymeac_isolation isolation, unsigned workers,
                   enum shape shape) {
    make_scheduler(name);
    declare(isolation, workers, shape);
    shape_in_use = shape;
    check(tymeac_start(scheduler));
    posts = tymeac_lookup(scheduler, "posts");
    return (void *)tymeac_lookup(scheduler, "calls");
}

// The scheduler is in a child, which ends with this program.
static void *start_client(unsigned workers) {
    char name[32];
    snprintf(name, sizeof name, "bench-%d", getpid());
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        start(name, TYMEAC_THREAD, workers, SHAPE_PLAIN);
        for (;;)
            pause();
    }
    while (!(scheduler = tymeac_connect(name)))
        usleep(1000);
    return (void *)tymeac_lookup(scheduler, "calls");
}

static void *start_threads(unsigned workers, enum shape shape) {
    return start(NULL, TYMEAC_THREAD, workers, shape);
}

static void *start_processes(unsigned workers, enum shape shape) {
    return shape == SHAPE_CLIENT ? start_client(workers)
                                 : start(NULL, TYMEAC_PROCESS, workers, shape);
}

static const char *queue_name(unsigned index) {
    static char name[16];
    snprintf(name, sizeof name, "%u", index);
    return name;
}

static void start_queues(tymeac_isolation isolation, void **selves, unsigned count) {
    make_scheduler(NULL);
    for (unsigned index = 0; index < count; index++)
        add_queue(queue_name(index), isolation, on_call, 1);
    check(tymeac_start(scheduler));
    for (unsigned index = 0; index < count; index++)
        selves[index] = (void *)tymeac_lookup(scheduler, queue_name(index));
}

static void start_thread_queues(void **selves, unsigned count) {
    start_queues(TYMEAC_THREAD, selves, count);
}

static void start_process_queues(void **selves, unsigned count) {
    start_queues(TYMEAC_PROCESS, selves, count);
}

static void post(void *self, uint64_t value) {
    (void)self;
    static const tymeac_call_options urgent = {.size = sizeof urgent, .priority = 1};
    bool is_urgent = shape_in_use == SHAPE_RANKED && value % 8 == 0;
    check(tymeac_post(posts, &value, sizeof value, is_urgent ? &urgent : NULL));
}

static uint64_t call_with_key(void *self, uint64_t value) {
    char key[24];
    snprintf(key, sizeof key, "%llu", (unsigned long long)value);
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.key = key;
    tymeac_request *request;
    check(tymeac_call(self, &value, sizeof value, &options, &request));
    return take_reply(request);
}

// Load is light, so it must come back finished.
static uint64_t delegate(void *self, uint64_t value) {
    tymeac_request *request;
    check(tymeac_delegate(self, &value, sizeof value, NULL, &request));
    return take_reply(request);
}

static uint64_t call(void *self, uint64_t value) {
    return shape_in_use == SHAPE_KEYED       ? call_with_key(self, value)
           : shape_in_use == SHAPE_DELEGATED ? delegate(self, value)
                                             : call_function(self, value);
}

static void call_parts(void *self, uint64_t value, uint64_t replies[PARTS]) {
    tymeac_request *request;
    check(tymeac_call(self, &value, sizeof value, NULL, &request));
    for (size_t part = 0; part < PARTS; part++)
        replies[part] = decode(tymeac_output(tymeac_part_at(request, part)));
    tymeac_request_free(request);
}

static void call_deferred(void *self, uint64_t values[BATCH]) {
    tymeac_request *requests[BATCH];
    for (int index = 0; index < BATCH; index++)
        check(tymeac_submit(self, &values[index], sizeof *values, NULL, &requests[index]));
    for (int index = 0; index < BATCH; index++) {
        check(tymeac_wait(requests[index], -1));
        values[index] = take_reply(requests[index]);
    }
}

static void submit_and_cancel(void *self) {
    (void)self;
    tymeac_request *requests[BATCH];
    for (int index = 0; index < BATCH; index++)
        check(tymeac_submit(posts, &(uint64_t){0}, sizeof(uint64_t), NULL, &requests[index]));
    for (int index = 0; index < BATCH; index++) {
        check(tymeac_cancel(requests[index], false));
        tymeac_request_free(requests[index]);
    }
}

static void echo(void *self, const void *data, size_t len, read_reply *read) {
    tymeac_request *request;
    check(tymeac_call(self, data, len, NULL, &request));
    tymeac_bytes output = tymeac_output(request);
    read(output.data, output.len);
    tymeac_request_free(request);
}

static void stop(void *self) {
    (void)self;
    tymeac_free(scheduler);
}

// To its caller, a nested call is a call like any other.
#define SHARED post, call, call_parts, call, call_deferred, stop, submit_and_cancel, echo
const struct pool pool_tymeac_thread = {start_threads, SHARED, start_thread_queues};
const struct pool pool_tymeac_process = {start_processes, SHARED, start_process_queues};
