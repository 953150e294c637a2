// What the harness asks of a contender, and the handlers that every contender runs.
#ifndef BENCH_POOL_H
#define BENCH_POOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// These declarations are mirrored in rust/src/lib.rs.

enum { PARTS = 3, BATCH = 1000 };

// Which functions of a pool will be used, so that it starts only what those need.
enum shape {
    SHAPE_PLAIN,
    SHAPE_PARTS,
    SHAPE_NESTED,
    SHAPE_DEFERRED,
    SHAPE_POSTS,
    SHAPE_BYTES,
    // Plain work with a feature that only Tymeac has.
    SHAPE_KEYED,
    SHAPE_DELEGATED,
    SHAPE_METERED,
    SHAPE_TIMED,
    SHAPE_RANKED,
    // From here on, another program or library has the handler, so only its replies can be checked.
    SHAPE_ELSEWHERE,
    SHAPE_PLUGIN,
    SHAPE_CLIENT,
};

typedef void read_reply(const void *data, size_t len);

// A pool that meets an error ends the program. A function that no row uses may be NULL.
struct pool {
    // Returns the `self` of the others. The program has one thread at this point.
    void *(*start)(unsigned workers, enum shape shape);
    // Has a worker run handle_post(value), and does not wait.
    void (*post)(void *self, uint64_t value);
    // Has a worker run handle_call(value), and returns its reply.
    uint64_t (*call)(void *self, uint64_t value);
    // Lets workers run handle_call(value) PARTS times side by side, and waits for every reply.
    void (*call_parts)(void *self, uint64_t value, uint64_t replies[PARTS]);
    // Has a worker run handle_post(value) and `call` a second pool of as many workers.
    uint64_t (*call_nested)(void *self, uint64_t value);
    // Has a worker run handle_deferred for each value, and then replaces each with its reply.
    void (*call_deferred)(void *self, uint64_t values[BATCH]);
    void (*stop)(void *self);
    // Submits BATCH calls while the workers are busy, and cancels them all.
    void (*submit_and_cancel)(void *self);
    // Has a worker run handle_post(0) and send `data` back. Without it, `call` carries pointers.
    void (*echo)(void *self, const void *data, size_t len, read_reply *read);
    // Starts queues of one worker, of which the first is to be stopped. Without it, each is a pool.
    void (*start_queues)(void **selves, unsigned count);
};

extern const struct pool pool_tymeac_thread, pool_tymeac_process, pool_tbb, pool_asio, pool_glib,
    pool_rayon, pool_tokio, pool_prefork, pool_nats_bare, pool_nats_served, pool_nats_remote;

void handle_post(uint64_t value);
uint64_t handle_call(uint64_t value);

typedef void finish_job(void *job, uint64_t reply);
// Runs handle_call(value), and leaves it to another thread to call `finish` with the reply, once.
void handle_deferred(uint64_t value, finish_job *finish, void *job);

#ifdef __cplusplus
}
#endif
#endif
