// The workloads, by the names that the runner has for them.
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "handlers.h"
#include "loops.h"

struct workload {
    const char *name;
    loop *run;
    enum shape shape;
    chore *task;
};

// Ends the program if there is none of this name.
const struct workload *find_workload(const char *name);
// Ends the program unless workers handled just the values that were sent.
void check_handled(const struct caller *caller, enum shape shape);

#endif
