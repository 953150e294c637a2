// Each workload's loop, shape and chore, and the check at its end.
#include "workloads.h"
#include "chores.h"

#include <string.h>

static const struct workload workloads[] = {
    {"throughput", throughput, SHAPE_POSTS, NULL},
    {"computing", throughput, SHAPE_POSTS, compute},
    {"uneven", throughput, SHAPE_POSTS, compute_unevenly},
    {"napping", throughput, SHAPE_POSTS, nap},
    {"metered_throughput", throughput, SHAPE_METERED, NULL},
    {"timed_throughput", throughput, SHAPE_TIMED, NULL},
    {"ranked", throughput, SHAPE_RANKED, NULL},
    {"backlog", backlog, SHAPE_POSTS, pass_gate},
    {"pile", pile_up, SHAPE_POSTS, pass_gate},
    {"cancels", cancels, SHAPE_POSTS, pass_gate},
    {"callers", many_callers, SHAPE_PLAIN, NULL},
    {"deferred", deferred, SHAPE_DEFERRED, NULL},
    {"round_trip", round_trip, SHAPE_PLAIN, NULL},
    {"slow_round_trip", slow_round_trip, SHAPE_PLAIN, NULL},
    {"after_quiet", after_quiet, SHAPE_PLAIN, NULL},
    {"queues", in_turn, SHAPE_PLAIN, NULL},
    {"start_up", start_up, SHAPE_PLAIN, NULL},
    {"payload", payload, SHAPE_BYTES, copy_message},
    {"parts", parts, SHAPE_PARTS, NULL},
    {"nested", nested, SHAPE_NESTED, NULL},
    {"keyed", round_trip, SHAPE_KEYED, NULL},
    {"delegated", round_trip, SHAPE_DELEGATED, NULL},
    {"metered", round_trip, SHAPE_METERED, NULL},
    {"timed", round_trip, SHAPE_TIMED, NULL},
    {"elsewhere", round_trip, SHAPE_ELSEWHERE, NULL},
    {"plugin", round_trip, SHAPE_PLUGIN, NULL},
    {"client", round_trip, SHAPE_CLIENT, NULL},
};

const struct workload *find_workload(const char *name) {
    for (size_t index = 0; index < sizeof workloads / sizeof *workloads; index++)
        if (strcmp(name, workloads[index].name) == 0)
            return &workloads[index];
    errx(2, "no workload is named %s", name);
}

void check_handled(const struct caller *caller, enum shape shape) {
    if (shape >= SHAPE_ELSEWHERE)
        return;
    struct totals handled = handled_totals();
    uint64_t count = caller->sent * (shape == SHAPE_PARTS ? PARTS : shape == SHAPE_NESTED ? 2 : 1);
    bool is_sum_right = shape == SHAPE_BYTES || handled.sum == count * (caller->sent + 1) / 2;
    if (handled.count != count || !is_sum_right)
        errx(1, "a request was lost, repeated or changed");
    if (this_thread_ran_a_handler())
        errx(1, "a handler ran on the caller's thread");
    if (shape == SHAPE_NESTED && threads_that_ran_a_handler() < 2)
        errx(1, "a nested call ran on the worker that made it");
}
