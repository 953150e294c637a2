// What the harness asks of a contender, and the two handlers that every contender runs.
#ifndef BENCH_POOL_H
#define BENCH_POOL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Mirrored in rust/src/lib.rs. A pool that meets an error ends the program.
struct pool {
    // Returns the `self` of the other three. The program has one thread at this point.
    void *(*start)(unsigned workers);
    // Has a worker run handle_post(value), and does not wait. NULL if no row posts to this pool.
    void (*post)(void *self, uint64_t value);
    // Has a worker run handle_call(value), and returns its reply.
    uint64_t (*call)(void *self, uint64_t value);
    void (*stop)(void *self);
};

extern const struct pool pool_tymeac_thread, pool_tymeac_process, pool_tbb, pool_asio, pool_glib,
    pool_rayon, pool_tokio, pool_prefork;

void handle_post(uint64_t value);
uint64_t handle_call(uint64_t value);

#ifdef __cplusplus
}
#endif
#endif
