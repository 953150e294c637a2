// An old native library crashes, exits or hangs on some inputs, and would take the program with it.
// In a process queue with a run_timeout each of those fails one request, and a new worker takes the
// next.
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

int main(void) {
    // Start before the program has a second thread: the workers are copies of it as it is now.
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    require(scheduler != NULL);
    require(tymeac_add_queue(scheduler, "balance", TYMEAC_PROCESS, balance, NULL) == TYMEAC_OK);
    require(tymeac_set(scheduler, "balance", "run_timeout", "500ms") == TYMEAC_OK);
    require(tymeac_start(scheduler) == TYMEAC_OK);

    const char *accounts[] = {"savings", "unknown", "corrupt", "closed", "locked", "savings"};
    for (size_t i = 0; i < sizeof accounts / sizeof *accounts; i++)
        show_balance(tymeac_lookup(scheduler, "balance"), accounts[i]);
    tymeac_free(scheduler);
}
