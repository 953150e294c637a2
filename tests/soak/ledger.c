// Makes the ledger's requests and writes down their ends, for the C host and for C handlers.

#include "ledger.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct ledger *ledger;
static size_t ledger_size;

__attribute__((constructor)) static void map_ledger(void) {
    int file = open(getenv("SOAK_LEDGER"), O_RDWR);
    ledger_size = lseek(file, 0, SEEK_END);
    ledger = mmap(NULL, ledger_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ledger == MAP_FAILED)
        abort();
    close(file);
}

__attribute__((destructor)) static void unmap_ledger(void) { munmap(ledger, ledger_size); }

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// Detached from the start, since glibc's pthread_detach can fault if the thread is just ending.
void spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (pthread_create(&thread, &attributes, body, argument))
        abort();
    pthread_attr_destroy(&attributes);
}

uint32_t number_of(const struct entry *entry) { return entry - ledger->entries; }

const uint8_t *noise(const struct entry *entry, int queue) {
    return ledger->noise + (number_of(entry) * 16 + queue) % OFFSETS;
}

uint64_t short_id(tymeac_id id) { return strtoull(id.text + 16, NULL, 16); }

void check_reply(struct entry *entry, int queue, tymeac_bytes reply) {
    if (reply.len != entry->reply_size || memcmp(reply.data, noise(entry, queue), reply.len))
        entry->has_wrong_bytes = true;
}

tymeac_request *make_request(tymeac_scheduler *scheduler, struct entry *entry) {
    const tymeac_function *function = tymeac_lookup(scheduler, ledger->names[entry->target]);
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.priority = entry->priority;
    options.timeout_ms = entry->timeout_ms;
    options.tag = entry->verb == TAG ? entry : NULL;

    uint32_t number = number_of(entry);
    uint8_t *input = malloc(entry->size + sizeof number);
    memcpy(input, noise(entry, QUEUES), entry->size);
    memcpy(input, &number, sizeof number);

    tymeac_request *request = NULL;
    tymeac_status status;
    entry->made_at = now();
    if (entry->verb == POST)
        status = tymeac_post(function, input, entry->size, &options);
    else if (entry->verb == CALL || entry->verb == NESTED)
        status = tymeac_call(function, input, entry->size, &options, &request);
    else
        status = tymeac_submit(function, input, entry->size, &options, &request);
    entry->admission = request ? TYMEAC_OK : status;
    free(input);
    return request;
}

void record_end(tymeac_request *request, void *user_data) {
    struct entry *entry = user_data;
    entry->status = tymeac_wait(request, 0);
    entry->ended_at = now();
    if (entry->status == TYMEAC_OK) {
        check_reply(entry, entry->last, tymeac_output(request));
    } else {
        entry->id = short_id(tymeac_request_id(request));
        fprintf(stderr, "request %u: %.200s\n", number_of(entry), tymeac_error(request));
    }
    entry->ends++;
}
