// The C handlers, which count each run in the ledger and then meet the fate that it orders. They
// are built into the C host, and with BUILD defined into the plugins.

#include "ledger.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef BUILD
#define BUILD 1
#endif

enum { FAILS_TO_OPEN = 3, CRASHES_IN_OPEN = 4, GROWTH = 96 << 20 };

// Volatile, so that the compiler keeps the faults.
static char *volatile nowhere, *volatile ballast;

// The queue's `config` is its number in the ledger, and a letter for its isolation.
int work_open(tymeac_job *job, void *user_data, void **state) {
    (void)user_data;
    if (BUILD == CRASHES_IN_OPEN)
        abort();
    tymeac_bytes config = tymeac_job_input(job);
    *state = strndup((const char *)config.data, config.len);
    return BUILD == FAILS_TO_OPEN;
}

void work_close(void *user_data, void *state) {
    (void)user_data;
    free(state);
}

static struct entry *begin(tymeac_job *job, int queue) {
    tymeac_bytes input = tymeac_job_input(job);
    uint32_t number = ledger->empty[queue];
    size_t head = input.len ? sizeof number : 0;
    memcpy(&number, input.data, head);
    struct entry *entry = &ledger->entries[number];
    entry->id = short_id(tymeac_job_id(job));
    entry->runs[queue]++;
    if (input.len != entry->size ||
        memcmp(input.data + head, noise(entry, QUEUES) + head, input.len - head))
        entry->has_wrong_bytes = true;
    uint32_t build = ledger->builds[queue];
    if (build && build != BUILD && !tymeac_job_cancelled(job))
        entry->has_wrong_build = true;
    return entry;
}

static void record_parts(tymeac_job *job, struct entry *entry) {
    for (int queue = 0; tymeac_job_part_at(job, 0) && queue < QUEUES; queue++) {
        tymeac_request *part = tymeac_job_part(job, ledger->names[queue]);
        if (part && (entry->parts[queue] = tymeac_wait(part, 0)) == TYMEAC_OK)
            check_reply(entry, queue, tymeac_output(part));
    }
}

static void nest(tymeac_job *job, struct entry *inner) {
    tymeac_request *request = make_request(tymeac_job_scheduler(job), inner);
    if (request)
        record_end(request, inner);
    tymeac_request_free(request);
}

static int perform(tymeac_job *job, bool is_deferred) {
    const char *config = tymeac_job_state(job);
    int queue = atoi(config);
    struct entry *entry = begin(job, queue);
    record_parts(job, entry);
    switch (entry->culprit == queue ? entry->fate : FINE) {
    case NAP:
        usleep(2000);
        break;
    case NEST:
        if (!tymeac_job_cancelled(job))
            nest(job, entry + 1);
        break;
    case FAIL:
        return tymeac_job_fail(job, "as ordered");
    case HANG:
        while ((strchr(config, 'p') && !is_deferred) || !tymeac_job_cancelled(job))
            usleep(2000);
        break;
    case GROW:
        memset(ballast = malloc(GROWTH), 1, GROWTH);
        for (;;)
            pause();
    case SEGFAULT:
        *nowhere = 1;
        break;
    case EXIT:
        exit(0);
    case ABORT:
        abort();
    case CRASH_ONCE:
        if (tymeac_job_attempt(job) == 1)
            abort();
    }
    entry->has_returned[queue] = true;
    return tymeac_job_reply(job, noise(entry, queue), entry->reply_size);
}

int work(tymeac_job *job, void *user_data) {
    (void)user_data;
    return perform(job, false);
}

static void *finish(void *job) {
    tymeac_job_finish(job, perform(job, true));
    return NULL;
}

int work_later(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_job *deferred = tymeac_job_defer(job);
    if (!deferred)
        abort();
    spawn(finish, deferred);
    return 0;
}
