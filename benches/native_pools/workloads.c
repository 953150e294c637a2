// The timed loops and their checks.
#include "workloads.h"
#include "handlers.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    // Fits Tymeac's default capacity, and is long enough to hide the poll that sees its end.
    POSTS_PER_BATCH = 250000,
    POLL_MICROSECONDS = 20,
    QUIET_MICROSECONDS = 10000,
    MAX_SAMPLES = 1 << 20,
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double throughput(struct caller *caller, double seconds) {
    uint64_t sent_before = caller->sent;
    double start = now();
    do {
        for (int post = 0; post < POSTS_PER_BATCH; post++)
            caller->pool->post(caller->self, ++caller->sent);
        // Sleeping leaves the cores, and the tallies' cache lines, to the workers.
        while (handled_totals().count < caller->sent)
            usleep(POLL_MICROSECONDS);
    } while (now() - start < seconds);
    return (double)(caller->sent - sent_before) / (now() - start);
}

static void check_reply(uint64_t value, uint64_t reply) {
    if (reply != value + 1)
        errx(1, "a call got the wrong reply");
}

static double deferred(struct caller *caller, double seconds) {
    uint64_t values[DEFERRED_PER_BATCH];
    uint64_t sent_before = caller->sent;
    double start = now();
    do {
        uint64_t first = caller->sent + 1;
        for (int index = 0; index < DEFERRED_PER_BATCH; index++)
            values[index] = ++caller->sent;
        caller->pool->call_deferred(caller->self, values);
        for (int index = 0; index < DEFERRED_PER_BATCH; index++)
            check_reply(first + index, values[index]);
    } while (now() - start < seconds);
    return (double)(caller->sent - sent_before) / (now() - start);
}

// Quickselect: a full sort would show in the processor time of the fastest contenders.
static double median(double *samples, long count) {
    long middle = count / 2;
    for (long low = 0, high = count - 1; low < high;) {
        double pivot = samples[middle];
        long left = low, right = high;
        while (left <= right) {
            while (samples[left] < pivot)
                left++;
            while (samples[right] > pivot)
                right--;
            if (left <= right) {
                double swapped = samples[left];
                samples[left++] = samples[right];
                samples[right--] = swapped;
            }
        }
        if (right < middle)
            low = left;
        if (left > middle)
            high = right;
    }
    return samples[middle];
}

typedef void checked_call(const struct caller *caller, uint64_t value);

static void call_plain(const struct caller *caller, uint64_t value) {
    check_reply(value, caller->pool->call(caller->self, value));
}

static void call_parts(const struct caller *caller, uint64_t value) {
    uint64_t replies[PARTS] = {0};
    caller->pool->call_parts(caller->self, value, replies);
    for (int part = 0; part < PARTS; part++)
        check_reply(value, replies[part]);
}

static void call_nested(const struct caller *caller, uint64_t value) {
    check_reply(value, caller->pool->call_nested(caller->self, value));
}

static double median_call(struct caller *caller, checked_call *call, double seconds,
                          unsigned pause_microseconds) {
    static double samples[MAX_SAMPLES];
    long count = 0;
    double start = now();
    double deadline = start + seconds;
    do {
        call(caller, ++caller->sent);
        double end = now();
        samples[count++] = end - start;
        start = end;
        // The pause comes last, so that any spinning after a call is charged to that call.
        if (pause_microseconds) {
            usleep(pause_microseconds);
            start = now();
        }
    } while (start < deadline && count < MAX_SAMPLES);
    return median(samples, count);
}

static double round_trip(struct caller *caller, double seconds) {
    return median_call(caller, call_plain, seconds, 0);
}

static double after_quiet(struct caller *caller, double seconds) {
    return median_call(caller, call_plain, seconds, QUIET_MICROSECONDS);
}

static double parts(struct caller *caller, double seconds) {
    return median_call(caller, call_parts, seconds, 0);
}

static double nested(struct caller *caller, double seconds) {
    return median_call(caller, call_nested, seconds, 0);
}

static const struct workload workloads[] = {
    {"throughput", throughput, SHAPE_PLAIN, 1},    {"round_trip", round_trip, SHAPE_PLAIN, 1},
    {"after_quiet", after_quiet, SHAPE_PLAIN, 1},  {"parts", parts, SHAPE_PARTS, PARTS},
    {"nested", nested, SHAPE_NESTED, 2},           {"deferred", deferred, SHAPE_DEFERRED, 1},
    {"keyed", round_trip, SHAPE_KEYED, 1},         {"delegated", round_trip, SHAPE_DELEGATED, 1},
    {"elsewhere", round_trip, SHAPE_ELSEWHERE, 1}, {"delegated", round_trip, SHAPE_DELEGATED, 1},
    {"metered", round_trip, SHAPE_METERED, 1},
};

const struct workload *find_workload(const char *name) {
    for (size_t index = 0; index < sizeof workloads / sizeof *workloads; index++)
        if (strcmp(name, workloads[index].name) == 0)
            return &workloads[index];
    errx(2, "no workload is named %s", name);
}

void check_handled(const struct caller *caller, const struct workload *workload) {
    struct totals handled = handled_totals();
    uint64_t count = caller->sent * workload->handlers_per_request;
    if (handled.count != count || handled.sum != count * (caller->sent + 1) / 2)
        errx(1, "a request was lost, repeated or changed");
    if (this_thread_ran_a_handler())
        errx(1, "a handler ran on the caller's thread");
    if (workload->shape == SHAPE_NESTED && threads_that_ran_a_handler() < 2)
        errx(1, "a nested call ran on the worker that made it");
}
