// A plugin to reload. It replies with VERSION, and keeps counters in the common storage:
//
//   "open"      the workers that are open        "N open"   how often that has risen to N
//   "opened V"  those of version V that opened   "closed V" and that closed
//   "held"      how many have come to the gate   "gate"     they wait while this is 0
//
// ON_LOAD and ON_OPEN may each name one of the mishaps below. The input "hold" waits at the gate,
// "defer" does so on another thread, and "crash" aborts.

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tymeac_plugin.h>

#ifndef VERSION
#define VERSION 1
#endif
#ifndef ON_LOAD
#define ON_LOAD succeed
#endif
#ifndef ON_OPEN
#define ON_OPEN succeed
#endif

static int64_t add(tymeac_scheduler *scheduler, const char *key, int64_t amount) {
    int64_t sum = 0;
    tymeac_storage_add(scheduler, key, amount, &sum);
    return sum;
}

static void tally(tymeac_scheduler *scheduler, const char *format, int number) {
    char key[32];
    snprintf(key, sizeof key, format, number);
    add(scheduler, key, 1);
}

// The mishaps. A constructor has no job.

int succeed(tymeac_job *job) {
    (void)job;
    return 0;
}

int refuse(tymeac_job *job) { return tymeac_job_fail(job, "no licence"); }

int crash(tymeac_job *job) {
    (void)job;
    puts("on standard output");
    fputs("the last words\n", stderr);
    abort();
}

int leave(tymeac_job *job) {
    (void)job;
    exit(0);
}

int hang(tymeac_job *job) {
    for (;;)
        pause();
    return succeed(job);
}

int block_signals(tymeac_job *job) {
    sigset_t all;
    sigfillset(&all);
    return pthread_sigmask(SIG_BLOCK, &all, NULL) || succeed(job);
}

int hold(tymeac_job *job) {
    tymeac_scheduler *scheduler = tymeac_job_scheduler(job);
    add(scheduler, "held", 1);
    while (!add(scheduler, "gate", 0))
        usleep(1000);
    return 0;
}

#ifdef UNRESOLVED
int vanished(void);
int call_what_has_vanished(void) { return vanished(); }
#endif

__attribute__((constructor)) static void load(void) { ON_LOAD(NULL); }

int serve_open(tymeac_job *job, void *user_data, void **state) {
    (void)user_data;
    tymeac_scheduler *scheduler = *state = tymeac_job_scheduler(job);
    int failure = ON_OPEN(job);
    if (!failure) {
        tally(scheduler, "%d open", (int)add(scheduler, "open", 1));
        tally(scheduler, "opened %d", VERSION);
    }
    return failure;
}

void serve_close(void *user_data, void *scheduler) {
    (void)user_data;
    tally(scheduler, "closed %d", VERSION);
    add(scheduler, "open", -1);
}

static int reply(tymeac_job *job) { return tymeac_job_reply(job, &(char){'0' + VERSION}, 1); }

static void *hold_and_finish(void *job) {
    hold(job);
    tymeac_job_finish(job, reply(job));
    return NULL;
}

static bool is_told_to(const tymeac_job *job, const char *word) {
    tymeac_bytes input = tymeac_job_input(job);
    return input.len == strlen(word) && memcmp(input.data, word, input.len) == 0;
}

#ifndef NO_HANDLER
int serve(tymeac_job *job, void *user_data) {
#else
int misnamed(tymeac_job *job, void *user_data) {
#endif
    (void)user_data;
    if (is_told_to(job, "defer")) {
        pthread_t thread;
        pthread_create(&thread, NULL, hold_and_finish, tymeac_job_defer(job));
        return pthread_detach(thread);
    }
    if (is_told_to(job, "hold"))
        hold(job);
    if (is_told_to(job, "crash"))
        crash(job);
    return reply(job);
}
