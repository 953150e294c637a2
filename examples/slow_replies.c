// An offer needs replies from two remote services, and a thread for each open question is too many.
// Each branch sends its question and defers its job, which frees the worker; the reply finishes the
// job later. A third part comes after both branches and joins them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tymeac.h>
#include <unistd.h>

// A pipe stands in for the network, and each question carries the answer that it will get.
static int network[2];
typedef struct {
    tymeac_job *job;
    const char *answer;
} question;

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "%s\n", tymeac_last_error());
        exit(EXIT_FAILURE);
    }
}

// The first half of a branch. Once the job is deferred, only tymeac_job_finish ends it.
static int ask(tymeac_job *job, void *answer) {
    question sent = {tymeac_job_defer(job), answer};
    if (!sent.job)
        return tymeac_job_fail(job, tymeac_last_error());
    if (write(network[1], &sent, sizeof sent) != sizeof sent)
        tymeac_job_finish(sent.job, tymeac_job_fail(sent.job, "cannot send the question"));
    return 0;
}

// The second half, on whichever thread the reply arrives.
static void on_reply(tymeac_job *job, const char *answer) {
    tymeac_job_finish(job, tymeac_job_reply(job, answer, strlen(answer)));
}

// Runs only if both branches succeeded.
static int join(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes item = tymeac_job_input(job);
    tymeac_bytes price = tymeac_output(tymeac_job_part(job, "price"));
    tymeac_bytes stock = tymeac_output(tymeac_job_part(job, "stock"));
    char text[128];
    snprintf(text, sizeof text, "%.*s: %.*s, %.*s", (int)item.len, item.data, (int)price.len,
             price.data, (int)stock.len, stock.data);
    return tymeac_job_reply(job, text, strlen(text));
}

int main(void) {
    if (pipe(network) != 0)
        return perror("pipe"), EXIT_FAILURE;
    const char *parts[] = {"price", "stock", "join"};
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    require(scheduler != NULL);
    require(tymeac_add_queue(scheduler, "price", TYMEAC_THREAD, ask, "40 EUR") == TYMEAC_OK);
    require(tymeac_add_queue(scheduler, "stock", TYMEAC_THREAD, ask, "in stock") == TYMEAC_OK);
    require(tymeac_add_queue(scheduler, "join", TYMEAC_THREAD, join, NULL) == TYMEAC_OK);
    require(tymeac_add_function(scheduler, "offer", parts, 3) == TYMEAC_OK);
    require(tymeac_set_after(scheduler, "offer", "join", parts, 2) == TYMEAC_OK);
    require(tymeac_start(scheduler) == TYMEAC_OK);
    const tymeac_function *offer = tymeac_lookup(scheduler, "offer");

    enum { ITEMS = 3, QUESTIONS = 2 * ITEMS };
    const char *items[ITEMS] = {"lamp", "chair", "shelf"};
    tymeac_request *requests[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        require(tymeac_submit(offer, items[i], strlen(items[i]), NULL, &requests[i]) == TYMEAC_OK);

    // The services answer nothing until they have every question, and then the newest first.
    question asked[QUESTIONS];
    for (int i = 0; i < QUESTIONS; i++)
        if (read(network[0], &asked[i], sizeof *asked) != sizeof *asked)
            return perror("read"), EXIT_FAILURE;
    printf("%d questions are open, with one worker for each service\n", QUESTIONS);
    for (int i = QUESTIONS - 1; i >= 0; i--)
        on_reply(asked[i].job, asked[i].answer);

    for (int i = 0; i < ITEMS; i++) {
        if (tymeac_wait(requests[i], -1) == TYMEAC_OK) {
            tymeac_bytes text = tymeac_output(tymeac_part(requests[i], "join"));
            printf("%.*s\n", (int)text.len, text.data);
        } else {
            puts(tymeac_error(requests[i]));
        }
        tymeac_request_free(requests[i]);
    }
    tymeac_free(scheduler);
}
