// Documents are archived in the background in order of arrival, but a few cannot wait their turn.
// A queue has two wait lists by default: ordinary requests join the second, and one of priority 1
// is taken before them all.
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tymeac.h>

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "%s\n", tymeac_last_error());
        exit(EXIT_FAILURE);
    }
}

// The archive is off line until main says otherwise, so that a backlog forms.
static int mount_archive(tymeac_job *job, void *online, void **state) {
    (void)state;
    return sem_wait(online) == 0 ? 0 : tymeac_job_fail(job, "the archive is off line");
}

static int archive(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes name = tymeac_job_input(job);
    return tymeac_job_reply(job, name.data, name.len);
}

int main(void) {
    static struct {
        const char *name;
        bool urgent;
    } documents[] = {{"invoice", false}, {"minutes", false}, {"summons", true}, {"memo", false}};
    size_t unfinished = sizeof documents / sizeof *documents;
    sem_t online;
    sem_init(&online, 0, 0);

    tymeac_scheduler *scheduler = tymeac_new(NULL);
    require(scheduler != NULL);
    require(tymeac_add_queue(scheduler, "archive", TYMEAC_THREAD, archive, &online) == TYMEAC_OK);
    require(tymeac_set_hooks(scheduler, "archive", mount_archive, NULL) == TYMEAC_OK);
    require(tymeac_start(scheduler) == TYMEAC_OK);
    const tymeac_function *function = tymeac_lookup(scheduler, "archive");

    for (size_t i = 0; i < unfinished; i++) {
        tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
        options.priority = documents[i].urgent ? 1 : 2;
        options.tag = &documents[i]; // With a tag, tymeac_next hands the request back at its end.
        const char *name = documents[i].name;
        tymeac_request *request;
        require(tymeac_submit(function, name, strlen(name), &options, &request) == TYMEAC_OK);
        printf("queued %s%s\n", name, documents[i].urgent ? " (urgent)" : "");
    }
    sem_post(&online);

    // The program's event loop, which would watch its sockets too.
    struct pollfd ended = {.fd = tymeac_fd(scheduler), .events = POLLIN};
    require(ended.fd >= 0);
    while (unfinished > 0 && poll(&ended, 1, -1) > 0) {
        for (tymeac_request *request; (request = tymeac_next(scheduler)); unfinished--) {
            tymeac_bytes name = tymeac_output(request);
            if (tymeac_wait(request, 0) == TYMEAC_OK)
                printf("archived %.*s\n", (int)name.len, name.data);
            else
                puts(tymeac_error(request));
            tymeac_request_free(request);
        }
    }
    tymeac_free(scheduler);
    sem_destroy(&online);
    return unfinished == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
