// The timed loops, which are the same for every native contender.
#ifndef BENCH_LOOPS_H
#define BENCH_LOOPS_H

#include "pool.h"

#include <err.h>
#include <time.h>

struct caller {
    const struct pool *pool;
    // One for each queue. Most workloads have only the first.
    void **selves;
    // Bytes, microseconds, callers, queues or requests, as the workload has it.
    uint64_t amount;
    // The values sent so far are 1 to `sent`.
    uint64_t sent;
    // Requests that no handler of this program's was to see.
    uint64_t unseen;
};

// Runs for about `seconds`, and returns its figure.
typedef double loop(struct caller *caller, double seconds);

// Requests per second.
loop throughput, deferred, many_callers, backlog, cancels;
// Leaves `amount` requests behind the shut gate, and has no figure.
loop pile_up;
// Opens the gate, and waits until every value has been handled.
void drain(const struct caller *caller);

// Seconds: a median, or for `slow_round_trip` the 99th percentile.
loop round_trip, slow_round_trip, after_quiet, parts, nested, in_turn, payload, start_up;

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline void check_reply(uint64_t value, uint64_t reply) {
    if (reply != value + 1)
        errx(1, "a call got the wrong reply");
}

#endif
