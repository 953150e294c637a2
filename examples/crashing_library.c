// An old native library crashes, exits or hangs on some inputs, and would take the program with it.
// In a process queue with a run_timeout each of those fails one request, and a new worker takes the
// next. An operator can replace a worker too, with no request lost.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tymeac.h>
#include <unistd.h>

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "%s\n", tymeac_last_error());
        exit(EXIT_FAILURE);
    }
}

// Stands in for the library. Returns -1 for an account that it does not know.
static long legacy_balance(const char *account) {
    if (strcmp(account, "corrupt") == 0)
        raise(SIGSEGV);
    if (strcmp(account, "closed") == 0)
        exit(3);
    while (strcmp(account, "locked") == 0)
        pause();
    return strcmp(account, "savings") == 0 ? 1250 : -1;
}

static int balance(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes input = tymeac_job_input(job);
    char account[32] = ""; // An input has no terminator.
    if (input.len >= sizeof account)
        return tymeac_job_fail(job, "the account's name is too long");
    memcpy(account, input.data, input.len);
    long amount = legacy_balance(account);
    if (amount < 0)
        return tymeac_job_fail(job, "no such account");
    return tymeac_job_reply(job, &amount, sizeof amount);
}

static void show_balance(const tymeac_function *function, const char *account) {
    tymeac_request *request;
    tymeac_status status = tymeac_call(function, account, strlen(account), NULL, &request);
    if (status == TYMEAC_OK) {
        long amount;
        memcpy(&amount, tymeac_output(request).data, sizeof amount); // It may not be aligned.
        printf("%s: %ld\n", account, amount);
    } else {
        printf("%s: %s: %s\n", account, tymeac_status_name(status), tymeac_last_error());
    }
    tymeac_request_free(request);
}

// Say that the library's files need repair, and that a worker would go on using the old ones.
static void repair(tymeac_scheduler *scheduler) {
    require(tymeac_pause(scheduler, "balance") == TYMEAC_OK);
    char *stats = tymeac_stats(scheduler); // JSON, with an "id" for each worker.
    require(stats != NULL);
    for (const char *id = stats; (id = strstr(id, "\"id\":")); id++)
        require(tymeac_kill(scheduler, "balance", strtoull(id + 5, NULL, 10)) == TYMEAC_OK);
    free(stats);

    tymeac_request *request;
    const tymeac_function *function = tymeac_lookup(scheduler, "balance");
    require(tymeac_submit(function, "savings", 7, NULL, &request) == TYMEAC_OK);
    printf("during the repair: %s\n", tymeac_status_name(tymeac_wait(request, 50)));
    require(tymeac_resume(scheduler, "balance") == TYMEAC_OK);
    printf("after it: %s\n", tymeac_status_name(tymeac_wait(request, -1)));
    tymeac_request_free(request);
}

int main(void) {
    // Start before the program has a second thread: the workers are copies of it as it is now.
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    require(scheduler != NULL);
    require(tymeac_add_queue(scheduler, "balance", TYMEAC_PROCESS, balance, NULL) == TYMEAC_OK);
    require(tymeac_set(scheduler, "balance", "run_timeout", "500ms") == TYMEAC_OK);
    require(tymeac_set(scheduler, "balance", "max_workers", "1") == TYMEAC_OK);
    require(tymeac_start(scheduler) == TYMEAC_OK);

    const char *accounts[] = {"savings", "unknown", "corrupt", "closed", "locked", "savings"};
    for (size_t i = 0; i < sizeof accounts / sizeof *accounts; i++)
        show_balance(tymeac_lookup(scheduler, "balance"), accounts[i]);
    repair(scheduler);
    tymeac_free(scheduler);
}
