// What handlers do in the workloads where they are not empty.
#ifndef BENCH_CHORES_H
#define BENCH_CHORES_H

#include "handlers.h"

#include <stddef.h>

// Computes for about `amount` microseconds.
chore compute;
// Computes for `amount` microseconds in one job of 100, and for a hundredth of that in 10 more.
chore compute_unevenly;
// Sleeps for `amount` microseconds.
chore nap;

// Waits while the gate is shut. Map it before any worker is forked.
chore pass_gate;
void map_gate(void);
void shut_gate(void);
void await_arrival_at_gate(void);
void open_gate(void);

struct message {
    void *data;
    size_t len;
};

struct message copy_of(const void *data, size_t len);
// A value other than 0 points to a message. Replaces its data with a copy, as the reply.
chore copy_message;

#endif
