// The handlers. Each worker keeps its own tally, so that checking adds no contention.
#include "handlers.h"
#include "pool.h"

#include <err.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

enum { MAX_WORKERS = 1024, CACHE_LINE_PAIR = 128 };

struct tally {
    _Alignas(CACHE_LINE_PAIR) _Atomic uint64_t count;
    _Atomic uint64_t sum;
};

static struct {
    atomic_uint claimed;
    struct tally tallies[MAX_WORKERS];
} * shared;

static _Thread_local struct tally *own_tally;
static chore *own_chore;
static uint64_t chore_amount;

void *map_shared(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

void prepare_handlers(chore *task, uint64_t amount) {
    own_chore = task;
    chore_amount = amount;
    shared = map_shared(sizeof *shared);
}

static struct tally *claim_tally(void) {
    unsigned index = atomic_fetch_add(&shared->claimed, 1);
    if (index >= MAX_WORKERS)
        errx(1, "more than %d workers ran a handler", MAX_WORKERS);
    return &shared->tallies[index];
}

// A tally has one writer, so it needs no locked instruction.
static void add_unshared(_Atomic uint64_t *total, uint64_t amount) {
    uint64_t before = atomic_load_explicit(total, memory_order_relaxed);
    atomic_store_explicit(total, before + amount, memory_order_release);
}

void handle_post(uint64_t value) {
    if (!own_tally)
        own_tally = claim_tally();
    if (own_chore)
        own_chore(value, chore_amount);
    // The count goes last: whoever sees it also sees the sum.
    add_unshared(&own_tally->sum, value);
    add_unshared(&own_tally->count, 1);
}

uint64_t handle_call(uint64_t value) {
    handle_post(value);
    return value + 1;
}

struct totals handled_totals(void) {
    struct totals totals = {0, 0};
    for (unsigned index = 0; index < threads_that_ran_a_handler(); index++) {
        totals.count += atomic_load(&shared->tallies[index].count);
        totals.sum += atomic_load(&shared->tallies[index].sum);
    }
    return totals;
}

unsigned threads_that_ran_a_handler(void) { return atomic_load(&shared->claimed); }

bool this_thread_ran_a_handler(void) { return own_tally != NULL; }
