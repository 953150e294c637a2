// The simplest plugins. They include nothing of Tymeac's but the one header.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tymeac_plugin.h>

int echo(tymeac_job *job, void *user_data) {
    if (user_data)
        return tymeac_job_fail(job, "a plugin has no user_data");
    tymeac_bytes input = tymeac_job_input(job);
    return tymeac_job_reply(job, input.data, input.len);
}

int refuse(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_job_fail(job, "not today");
    return 42;
}

// Replies with the number of times that it has run in this copy of the library.
int count(tymeac_job *job, void *user_data) {
    (void)user_data;
    static int runs;
    char text[16];
    return tymeac_job_reply(job, text, sprintf(text, "%d", ++runs));
}

// Its state is the queue's config. It replies with that, and stores it as "closed" at the end.

typedef struct {
    tymeac_scheduler *scheduler;
    tymeac_bytes config;
} memory;

int recite_open(tymeac_job *job, void *user_data, void **state) {
    tymeac_bytes config = tymeac_job_input(job);
    if (user_data || config.len == 0)
        return tymeac_job_fail(job, "there is nothing to recite");
    memory *kept = *state = malloc(sizeof *kept + config.len);
    config.data = memcpy(kept + 1, config.data, config.len);
    *kept = (memory){tymeac_job_scheduler(job), config};
    return 0;
}

int recite(tymeac_job *job, void *user_data) {
    (void)user_data;
    const memory *kept = tymeac_job_state(job);
    return tymeac_job_reply(job, kept->config.data, kept->config.len);
}

void recite_close(void *user_data, void *state) {
    memory *kept = state;
    if (!user_data)
        tymeac_storage_set(kept->scheduler, "closed", kept->config.data, kept->config.len);
    free(kept);
}
