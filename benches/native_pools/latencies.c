// The loops that time each request.
#include "chores.h"
#include "loops.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUIET_MICROSECONDS = 10000, MAX_SAMPLES = 1 << 20, MEDIAN = 50 };

extern char **environ;

// Quickselect: a full sort would show in the processor time of the fastest contenders.
static double percentile(double *samples, long count, int percent) {
    long rank = count * percent / 100;
    for (long low = 0, high = count - 1; low < high;) {
        double pivot = samples[rank];
        long left = low, right = high;
        while (left <= right) {
            while (samples[left] < pivot)
                left++;
            while (samples[right] > pivot)
                right--;
            if (left <= right) {
                double swapped = samples[left];
                samples[left++] = samples[right];
                samples[right--] = swapped;
            }
        }
        if (right < rank)
            low = left;
        if (left > rank)
            high = right;
    }
    return samples[rank];
}

typedef void checked_call(const struct caller *caller, uint64_t value);

// What the latest call spent on other things than its request.
static double untimed;

static double time_calls(struct caller *caller, checked_call *call, double seconds, int percent) {
    static double samples[MAX_SAMPLES];
    long count = 0;
    double start = now();
    double deadline = start + seconds;
    do {
        call(caller, ++caller->sent);
        double end = now();
        samples[count++] = end - start - untimed;
        start = end;
    } while (start < deadline && count < MAX_SAMPLES);
    return percentile(samples, count, percent);
}

static void call_plain(const struct caller *caller, uint64_t value) {
    check_reply(value, caller->pool->call(*caller->selves, value));
}

double round_trip(struct caller *caller, double seconds) {
    return time_calls(caller, call_plain, seconds, MEDIAN);
}

double slow_round_trip(struct caller *caller, double seconds) {
    return time_calls(caller, call_plain, seconds, 99);
}

// The pause comes last, so that any spinning after a call is charged to that call.
static void call_and_pause(const struct caller *caller, uint64_t value) {
    call_plain(caller, value);
    double start = now();
    usleep(QUIET_MICROSECONDS);
    untimed = now() - start;
}

double after_quiet(struct caller *caller, double seconds) {
    return time_calls(caller, call_and_pause, seconds, MEDIAN);
}

static void call_parts(const struct caller *caller, uint64_t value) {
    uint64_t replies[PARTS] = {0};
    caller->pool->call_parts(*caller->selves, value, replies);
    for (int part = 0; part < PARTS; part++)
        check_reply(value, replies[part]);
}

double parts(struct caller *caller, double seconds) {
    return time_calls(caller, call_parts, seconds, MEDIAN);
}

static void call_nested(const struct caller *caller, uint64_t value) {
    check_reply(value, caller->pool->call_nested(*caller->selves, value));
}

double nested(struct caller *caller, double seconds) {
    return time_calls(caller, call_nested, seconds, MEDIAN);
}

static void call_next_queue(const struct caller *caller, uint64_t value) {
    check_reply(value, caller->pool->call(caller->selves[value % caller->amount], value));
}

double in_turn(struct caller *caller, double seconds) {
    // So that the warm-up starts every worker, however short it is.
    while (caller->sent < caller->amount)
        call_next_queue(caller, ++caller->sent);
    return time_calls(caller, call_next_queue, seconds, MEDIAN);
}

static struct message expected;

static void check_echo(const void *data, size_t len) {
    double start = now();
    if (len != expected.len || (len && memcmp(data, expected.data, len) != 0))
        errx(1, "a payload came back changed");
    untimed = now() - start;
}

static void echo(const struct caller *caller, uint64_t value) {
    // So that a stale reply is a wrong one.
    memcpy(expected.data, &value, sizeof value);
    if (caller->pool->echo) {
        caller->pool->echo(*caller->selves, expected.data, expected.len, check_echo);
        return;
    }
    struct message message = copy_of(expected.data, expected.len);
    caller->pool->call(*caller->selves, (uintptr_t)&message);
    check_echo(message.data, message.len);
    free(message.data);
}

double payload(struct caller *caller, double seconds) {
    if (!expected.data) {
        expected = (struct message){malloc(caller->amount + sizeof(uint64_t)), caller->amount};
        for (size_t index = 0; index < expected.len; index++)
            ((uint8_t *)expected.data)[index] = (uint8_t)(index ^ index >> 8 ^ index >> 16);
    }
    return time_calls(caller, echo, seconds, MEDIAN);
}

// This same program, making a single call.
static void run_briefly(const struct caller *caller, uint64_t value) {
    (void)caller, (void)value;
    char *arguments[] = {"/proc/self/exe", "round_trip", "1", "0", "0", "0", NULL};
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDIN_FILENO, STDOUT_FILENO);
    pid_t child;
    int status;
    if (posix_spawn(&child, *arguments, &quiet, NULL, arguments, environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0)
        errx(1, "the brief program failed");
    posix_spawn_file_actions_destroy(&quiet);
}

double start_up(struct caller *caller, double seconds) {
    double median = time_calls(caller, run_briefly, seconds, MEDIAN);
    caller->unseen += caller->sent;
    caller->sent = 0;
    return median;
}
