// The harness's view of what the handlers have done, in threads or in forked workers.
#ifndef BENCH_HANDLERS_H
#define BENCH_HANDLERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct totals {
    uint64_t count;
    uint64_t sum;
};

// What a handler does beside its tally. `amount` is the workload's.
typedef void chore(uint64_t value, uint64_t amount);

// Zeroed memory that workers share, if they are forked afterwards.
void *map_shared(size_t size);
// Call this before any worker is forked. `task` may be NULL.
void prepare_handlers(chore *task, uint64_t amount);
// How many values the handlers have been given, and their sum.
struct totals handled_totals(void);
unsigned threads_that_ran_a_handler(void);
bool this_thread_ran_a_handler(void);

#endif
