// What handlers do in the workloads where they are not empty.
#include "chores.h"

#include <err.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEPS_PER_MICROSECOND = 1000, GATE_POLL_MICROSECONDS = 100 };
enum gate { OPEN, SHUT, REACHED };

// Counted in steps, since a job that watched a clock would get on while it had no processor.
void compute(uint64_t value, uint64_t amount) {
    for (uint64_t step = 0; step < amount * STEPS_PER_MICROSECOND; step++) {
        value = value * value + step;
        __asm__ volatile("" : "+r"(value));
    }
}

void compute_unevenly(uint64_t value, uint64_t amount) {
    uint64_t lot = value * 0x9e3779b97f4a7c15u / (UINT64_MAX / 100);
    compute(value, lot == 0 ? amount : lot <= 10 ? amount / 100 : 0);
}

void nap(uint64_t value, uint64_t amount) {
    (void)value;
    usleep((useconds_t)amount);
}

static atomic_int *gate;

void map_gate(void) { gate = map_shared(sizeof *gate); }

void pass_gate(uint64_t value, uint64_t amount) {
    (void)value, (void)amount;
    while (*gate != OPEN) {
        atomic_compare_exchange_strong(gate, &(int){SHUT}, REACHED);
        usleep(GATE_POLL_MICROSECONDS);
    }
}

void shut_gate(void) { *gate = SHUT; }

void await_arrival_at_gate(void) {
    while (*gate != REACHED)
        usleep(GATE_POLL_MICROSECONDS);
}

void open_gate(void) { *gate = OPEN; }

struct message copy_of(const void *data, size_t len) {
    void *copy = malloc(len);
    if (!copy)
        err(1, "malloc");
    return (struct message){memcpy(copy, data, len), len};
}

void copy_message(uint64_t value, uint64_t amount) {
    (void)amount;
    struct message *message = (struct message *)(uintptr_t)value;
    if (message) {
        void *input = message->data;
        *message = copy_of(input, message->len);
        free(input);
    }
}
