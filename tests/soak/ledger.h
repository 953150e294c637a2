// The shared file in which soak.py orders requests, and hosts and handlers write what became of
// them. ledger.py has the same layout, and says what each field means.

#ifndef LEDGER_H
#define LEDGER_H

#include <stdatomic.h>
#include <tymeac.h>

enum { QUEUES = 9, TARGETS = 11, OFFSETS = 65521, NOISE = (4 << 20) + (1 << 16) };
enum verb { CALL, WAIT, POST, CALLBACK, TAG, NESTED };
enum cancel { KEEP, PLAIN, FORCED };
enum fate { FINE, NAP, NEST, FAIL, HANG, GROW, SEGFAULT, ABORT, EXIT, CRASH_ONCE };

struct entry {
    uint64_t id, made_at, ended_at;
    uint32_t size, reply_size;
    uint8_t target, last, verb, priority, timeout_ms, cancel, fate, culprit;
    uint8_t admission, status, was_withdrawn, has_wrong_bytes, has_wrong_build;
    _Atomic uint8_t ends, runs[QUEUES];
    uint8_t has_returned[QUEUES], parts[QUEUES];
};

struct ledger {
    char names[TARGETS][32];
    uint32_t empty[QUEUES], builds[QUEUES];
    uint8_t noise[NOISE];
    struct entry entries[];
};

extern struct ledger *ledger;

void spawn(void *(*body)(void *), void *argument);
uint32_t number_of(const struct entry *entry);
const uint8_t *noise(const struct entry *entry, int queue);
uint64_t short_id(tymeac_id id);
void check_reply(struct entry *entry, int queue, tymeac_bytes reply);

// Makes the request that the entry orders. Returns it, unless it was refused or is a post.
tymeac_request *make_request(tymeac_scheduler *scheduler, struct entry *entry);
void record_end(tymeac_request *request, void *entry);

int work(tymeac_job *job, void *user_data);
int work_later(tymeac_job *job, void *user_data);
int work_open(tymeac_job *job, void *user_data, void **state);
void work_close(void *user_data, void *state);

#endif
