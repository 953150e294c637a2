// A plugin whose jobs need a thread that its constructor starts. A fork would leave that behind.

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include <tymeac_plugin.h>

static sem_t asked, answered;

static void *answer(void *unused) {
    for (;;)
        if (sem_wait(&asked) == 0)
            sem_post(&answered);
    return unused;
}

__attribute__((constructor)) static void start_thread(void) {
    pthread_t thread;
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    pthread_create(&thread, NULL, answer, NULL);
}

// Any input makes it crash.
int ask_thread(tymeac_job *job, void *user_data) {
    (void)user_data;
    if (tymeac_job_input(job).len > 0)
        abort();
    sem_post(&asked);
    while (sem_wait(&answered) != 0)
        continue;
    return tymeac_job_reply(job, "answered", 8);
}
