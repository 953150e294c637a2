// Stands in for the C library's clocks. The kernel's stay as they are, so a deadline that is worked
// out from the wall clock here is wrong both when it is read again and when the kernel waits for
// it.

#define _GNU_SOURCE

#include "hardship.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static atomic_long jump, offset;

// The environment takes it to a fresh program.
void set_wall_clock_jump(long seconds) {
    char text[32];
    snprintf(text, sizeof text, "%ld", jump = seconds);
    setenv("WALL_CLOCK_JUMP", text, 1);
}

__attribute__((constructor)) static void inherit_jump(void) {
    const char *text = getenv("WALL_CLOCK_JUMP");
    jump = text ? atol(text) : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        now->tv_sec += offset += jump;
    return status;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    (void)zone;
    struct timespec exact;
    int status = clock_gettime(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return status;
}

time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return copy ? *copy = now.tv_sec : now.tv_sec;
}
