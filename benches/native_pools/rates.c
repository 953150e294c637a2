// The loops that count requests per second.
#include "chores.h"
#include "loops.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    // Fits Tymeac's default capacity, and is long enough to hide the poll that sees its end.
    POSTS_PER_BATCH = 250000,
    POLL_MICROSECONDS = 20,
    MAX_CALLERS = 64,
    CALLS_PER_CLAIM = 16,
};

static void post_many(struct caller *caller, uint64_t count) {
    void *self = *caller->selves;
    while (count--)
        caller->pool->post(self, ++caller->sent);
}

void drain(const struct caller *caller) {
    open_gate();
    // Sleeping leaves the cores, and the tallies' cache lines, to the workers.
    while (handled_totals().count < caller->sent)
        usleep(POLL_MICROSECONDS);
}

static double repeat(struct caller *caller, double seconds, void (*batch)(struct caller *)) {
    uint64_t sent_before = caller->sent;
    double start = now();
    do
        batch(caller);
    while (now() - start < seconds);
    return (double)(caller->sent - sent_before) / (now() - start);
}

static uint64_t batch_size;

static void post_batch(struct caller *caller) {
    post_many(caller, batch_size);
    drain(caller);
}

double throughput(struct caller *caller, double seconds) {
    // The longer that a job takes, the fewer there are. A token run has few too.
    batch_size = (seconds < 0.01 ? BATCH : POSTS_PER_BATCH) / (1 + caller->amount);
    return repeat(caller, seconds, post_batch);
}

static void defer_batch(struct caller *caller) {
    uint64_t values[BATCH], first = caller->sent + 1;
    for (int index = 0; index < BATCH; index++)
        values[index] = ++caller->sent;
    caller->pool->call_deferred(*caller->selves, values);
    for (int index = 0; index < BATCH; index++)
        check_reply(first + index, values[index]);
}

double deferred(struct caller *caller, double seconds) {
    return repeat(caller, seconds, defer_batch);
}

double pile_up(struct caller *caller, double seconds) {
    (void)seconds;
    shut_gate();
    post_many(caller, caller->amount);
    return 0;
}

static void pile_up_and_drain(struct caller *caller) {
    pile_up(caller, 0);
    drain(caller);
}

// Once only: a second pile would reuse the memory of the first.
double backlog(struct caller *caller, double seconds) {
    (void)seconds;
    return repeat(caller, 0, pile_up_and_drain);
}

double cancels(struct caller *caller, double seconds) {
    uint64_t count = 0;
    double spent = 0, deadline = now() + seconds;
    do {
        shut_gate();
        post_many(caller, 1);
        await_arrival_at_gate();
        double start = now();
        caller->pool->submit_and_cancel(*caller->selves);
        spent += now() - start;
        count += BATCH;
        drain(caller);
    } while (now() < deadline);
    caller->unseen += count;
    return (double)count / spent;
}

struct crowd {
    const struct caller *caller;
    double deadline;
    _Atomic uint64_t sent;
};

static void *keep_calling(void *argument) {
    struct crowd *crowd = argument;
    const struct caller *caller = crowd->caller;
    do {
        uint64_t before = atomic_fetch_add(&crowd->sent, CALLS_PER_CLAIM);
        for (uint64_t value = before + 1; value <= before + CALLS_PER_CLAIM; value++)
            check_reply(value, caller->pool->call(*caller->selves, value));
    } while (now() < crowd->deadline);
    if (this_thread_ran_a_handler())
        errx(1, "a handler ran on a caller's thread");
    return NULL;
}

double many_callers(struct caller *caller, double seconds) {
    pthread_t threads[MAX_CALLERS];
    uint64_t sent_before = caller->sent;
    double start = now();
    struct crowd crowd = {caller, start + seconds, sent_before};
    for (uint64_t index = 0; index < caller->amount; index++)
        if (index == MAX_CALLERS || pthread_create(&threads[index], NULL, keep_calling, &crowd))
            errx(1, "a caller could not start");
    for (uint64_t index = 0; index < caller->amount; index++)
        pthread_join(threads[index], NULL);
    caller->sent = crowd.sent;
    return (double)(caller->sent - sent_before) / (now() - start);
}
