// The harness's view of what the handlers have done, in threads or in forked workers.
#ifndef BENCH_HANDLERS_H
#define BENCH_HANDLERS_H

#include <stdbool.h>
#include <stdint.h>

struct totals {
    uint64_t count;
    uint64_t sum;
};

// Call this before any worker is forked.
void map_tallies(void);
// How many values the handlers have been given, and their sum.
struct totals handled_totals(void);
unsigned threads_that_ran_a_handler(void);
bool this_thread_ran_a_handler(void);

#endif
