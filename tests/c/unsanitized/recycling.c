// The large blocks that the allocator keeps for the next payloads.

#include "../harness.h"

#include <malloc.h>
#include <sys/resource.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

static uint8_t data[6 * MIB];

static int echo(tymeac_job *job, void *user_data) {
    (void)user_data;
    return tymeac_job_reply(job, tymeac_job_input(job).data, tymeac_job_input(job).len);
}

static int ignore(tymeac_job *job, void *user_data) {
    (void)job, (void)user_data;
    return 0;
}

CASE(payloads_of_varying_sizes_come_back_right_through_recycled_blocks) {
    unsigned seed = 1;
    for (int at = 0; at < COUNT(data); at++)
        data[at] = (uint8_t)(rand_r(&seed) >> 8);
    declare(echo, NULL, "max_workers=2");
    CHECK_OK(tymeac_start(scheduler));
    for (int round = 0; round < 20; round++) {
        tymeac_request *requests[6];
        size_t lens[COUNT(requests)];
        for (int n = 0; n < COUNT(requests); n++) {
            size_t least = 40 * KIB << rand_r(&seed) % 7;
            lens[n] = least + rand_r(&seed) % least;
            CHECK_OK(tymeac_submit(work, data + round + n, lens[n], NULL, &requests[n]));
        }
        for (int n = 0; n < COUNT(requests); n++) {
            CHECK_OK(tymeac_wait(requests[n], PATIENCE_MS));
            CHECK(output_is(requests[n], data + round + n, lens[n]));
            tymeac_request_free(requests[n]);
        }
    }
}

// Leaves four inputs waiting, each in a mapping of its own.
static void pile_up_large_inputs(void) {
    mallopt(M_MMAP_THRESHOLD, MIB);
    declare(ignore, NULL, "max_workers=1");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_call(work, data, sizeof data, NULL, NULL));
    CHECK_OK(tymeac_pause(scheduler, "work"));
    for (int n = 0; n < 4; n++)
        CHECK_OK(tymeac_post(work, data, 3 * MIB, NULL));
}

PROCESS_CASE(kept_blocks_are_given_back_by_an_idle_host) {
    pile_up_large_inputs();
    long with_the_inputs = process_status(getpid(), "RssAnon");
    CHECK_OK(tymeac_resume(scheduler, "work"));
    AWAIT(process_status(getpid(), "RssAnon") < with_the_inputs - 10 * KIB);
}

PROCESS_CASE(kept_blocks_are_given_up_before_a_payload_is_refused) {
    pile_up_large_inputs();
    struct rlimit old;
    getrlimit(RLIMIT_AS, &old);
    rlim_t size = process_status(getpid(), "VmSize") * KIB;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){size + MIB, old.rlim_max}) == 0);
    CHECK_OK(tymeac_resume(scheduler, "work"));
    CHECK_OK(tymeac_call(work, "", 0, NULL, NULL));
    CHECK_OK(tymeac_post(work, data, sizeof data, NULL));
    setrlimit(RLIMIT_AS, &old);
}

static int reply_with_so_many(tymeac_job *job, void *user_data) {
    (void)user_data;
    size_t len;
    memcpy(&len, tymeac_job_input(job).data, sizeof len);
    return tymeac_job_reply(job, data, len);
}

PROCESS_CASE(a_workers_past_replies_do_not_add_up_to_its_memory_limit) {
    declare(reply_with_so_many, NULL, "memory_limit=8MiB");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_call(work, &(size_t){0}, sizeof(size_t), NULL, NULL));
    long first = statistic("pid");
    for (size_t len = 3 * MIB; len < 4 * MIB; len += 200 * KIB)
        CHECK_OK(tymeac_call(work, &len, sizeof len, NULL, NULL));
    usleep(MOMENT_MS * 1000);
    CHECK_EQUAL(statistic("pid"), first);
}
