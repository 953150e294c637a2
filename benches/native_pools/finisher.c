// The thread that finishes deferred jobs, which is the same for every contender.
#include "pool.h"

#include <err.h>
#include <pthread.h>
#include <string.h>

struct open_job {
    finish_job *finish;
    void *job;
    uint64_t reply;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
// A caller waits for one batch before it sends the next, so this cannot overflow.
static struct open_job inbox[BATCH];
static size_t inbox_count;

// Takes all that there are at once, so that the lock does not hide the contender.
static size_t take_inbox(struct open_job *taken) {
    pthread_mutex_lock(&lock);
    while (inbox_count == 0)
        pthread_cond_wait(&not_empty, &lock);
    size_t count = inbox_count;
    memcpy(taken, inbox, count * sizeof *taken);
    inbox_count = 0;
    pthread_mutex_unlock(&lock);
    return count;
}

static _Noreturn void *finish_jobs(void *unused) {
    (void)unused;
    for (struct open_job taken[BATCH];;) {
        size_t count = take_inbox(taken);
        for (size_t index = 0; index < count; index++)
            taken[index].finish(taken[index].job, taken[index].reply);
    }
}

static void start_finisher(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, finish_jobs, NULL) != 0)
        errx(1, "the finisher could not start");
}

void handle_deferred(uint64_t value, finish_job *finish, void *job) {
    // Started by the first job, and so in the process of its worker. It ends with that process.
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_finisher);

    struct open_job open = {finish, job, handle_call(value)};
    pthread_mutex_lock(&lock);
    inbox[inbox_count++] = open;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&not_empty);
}
