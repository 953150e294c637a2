// The timed loops, which are the same for every native contender.
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "pool.h"

struct caller {
    const struct pool *pool;
    void *self;
    // The values sent so far are 1 to `sent`.
    uint64_t sent;
};

struct workload {
    const char *name;
    // Runs for about `seconds`, and returns requests per second or a median in seconds.
    double (*run)(struct caller *caller, double seconds);
    enum shape shape;
    unsigned handlers_per_request;
};

// Ends the program if there is none of this name.
const struct workload *find_workload(const char *name);
// Ends the program unless workers handled just the values that were sent.
void check_handled(const struct caller *caller, const struct workload *workload);

#endif
