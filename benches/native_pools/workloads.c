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

static double median_call(struct caller *caller, double seconds, unsigned pause_microseconds) {
    static double samples[MAX_SAMPLES];
    long count = 0;
    double start = now();
    double deadline = start + seconds;
    do {
        uint64_t value = ++caller->sent;
        if (caller->pool->call(caller->self, value) != value + 1)
            errx(1, "a call got the wrong reply");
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
    return median_call(caller, seconds, 0);
}

static double after_quiet(struct caller *caller, double seconds) {
    return median_call(caller, seconds, QUIET_MICROSECONDS);
}

workload *find_workload(const char *name) {
    if (strcmp(name, "throughput") == 0)
        return throughput;
    if (strcmp(name, "round_trip") == 0)
        return round_trip;
    if (strcmp(name, "after_quiet") == 0)
        return after_quiet;
    errx(2, "no workload is named %s", name);
}

void check_handled(const struct caller *caller) {
    struct totals handled = handled_totals();
    if (handled.count != caller->sent || handled.sum != caller->sent * (caller->sent + 1) / 2)
        errx(1, "a request was lost, repeated or changed");
    if (this_thread_ran_a_handler())
        errx(1, "a handler ran on the caller's thread");
}
