// A worker that overwrites the memory that it shares with the host.

#include "harness.h"

enum { ROUNDS = 20, WARM_UP = 300, FOLLOWERS = 40, SCRIBBLER = WARM_UP };

typedef struct {
    atomic_int runs[WARM_UP + 1 + FOLLOWERS];
    atomic_int gate;
} round_log;

typedef struct {
    int round, id;
} input;

// Overruns its input, which lies in the channel, into the messages that follow it.
static int overrun(tymeac_job *job, void *user_data) {
    input given;
    uint8_t *start = (uint8_t *)tymeac_job_input(job).data;
    memcpy(&given, start, sizeof given);
    round_log *log = (round_log *)user_data + given.round;
    log->runs[given.id]++;
    if (given.id == SCRIBBLER) {
        pass_gate(&log->gate);
        unsigned seed = (unsigned)given.round;
        // The odd rounds spare the job's own message, so that it is answered as usual.
        for (int at = given.round % 2 ? 0 : -64; at < 256 * (1 + given.round); at++)
            start[at] = given.round % 4 < 2 ? (uint8_t)rand_r(&seed) : 0;
    }
    return tymeac_job_reply(job, &given, sizeof given);
}

PROCESS_CASE(a_scribbled_channel_hangs_nothing_and_runs_no_job_twice) {
    round_log *logs = shared_memory(ROUNDS * sizeof *logs);
    declare(overrun, logs, "");
    CHECK_OK(tymeac_start(scheduler));
    int crashes = 0;
    for (int round = 0; round < ROUNDS; round++) {
        // Tiny jobs, so that the followers are sent ahead.
        for (int id = 0; id < WARM_UP; id++)
            CHECK_OK(tymeac_call(work, &(input){round, id}, sizeof(input), NULL, NULL));
        tymeac_request *requests[1 + FOLLOWERS];
        for (int n = 0; n < COUNT(requests); n++)
            CHECK_OK(tymeac_submit(work, &(input){round, SCRIBBLER + n}, sizeof(input), NULL,
                                   &requests[n]));
        open_gate(&logs[round].gate);
        for (int n = 0; n < COUNT(requests); n++) {
            tymeac_status status = tymeac_wait(requests[n], PATIENCE_MS);
            if (status == TYMEAC_OK)
                CHECK(output_is(requests[n], &(input){round, SCRIBBLER + n}, sizeof(input)));
            else
                CHECK_STATUS(status, TYMEAC_WORKER_CRASH);
            crashes += status != TYMEAC_OK;
            CHECK(logs[round].runs[SCRIBBLER + n] <= 1);
            tymeac_request_free(requests[n]);
        }
    }
    CHECK(crashes > 0);
}
