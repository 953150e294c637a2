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

// The rest go wherever a wild pointer or a stale descriptor might.

static void *channel_start;
static size_t channel_len;

// The mapping that holds a small input.
static void find_channel(tymeac_job *job) {
    uintptr_t inside = (uintptr_t)tymeac_job_input(job).data, from, to;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx%*[^\n]", &from, &to) == 2)
        if (from <= inside && inside < to)
            channel_start = (void *)from, channel_len = to - from;
    fclose(maps);
    CHECK(channel_start);
}

// Calls `act` on each of this worker's descriptors whose name starts so, of which there must be
// one.
static void for_each_descriptor(const char *kind, void (*act)(int fd)) {
    int found = 0;
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++) {
        char path[32], name[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, name, sizeof name - 1) > 0 && strncmp(name, kind, strlen(kind)) == 0)
            act(fd), found++;
    }
    CHECK(found > 0);
}

static unsigned *round_seed;
static script *mischief;

static void fill_at_random(uint8_t *start, size_t len) {
    for (size_t at = 0; at < len; at++)
        start[at] = (uint8_t)rand_r(round_seed);
}

// An input that was sent ahead may arrive spoilt, and must not be taken for another.
static int obey_if_intact(tymeac_job *job, void *user_data) {
    (void)user_data;
    task todo = {0};
    if (tymeac_job_input(job).len == sizeof todo)
        memcpy(&todo, tymeac_job_input(job).data, sizeof todo);
    if (todo.argument != ~todo.id || (todo.action != RETURN && todo.action != HOLD))
        return tymeac_job_fail(job, "spoilt");
    int status = perform(job, todo);
    if (todo.action == HOLD) {
        find_channel(job);
        mischief(job);
    }
    return status;
}

static tymeac_request *submit_checked(int id, task_action action) {
    return submit_with((task){id, action, ~id}, with_priority(2));
}

// Returns how many times the culprit's worker was replaced.
static int survive(script *act, int rounds) {
    enum { ROUND = WARM_UP + 1 + FOLLOWERS };
    mischief = act;
    round_seed = shared_memory(sizeof *round_seed);
    declare(obey_if_intact, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    int replaced = 0;
    for (int first = 0; first < rounds * ROUND; first += ROUND) {
        int culprit = first + WARM_UP;
        for (int id = first; id < culprit; id++)
            FINISH(submit_checked(id, RETURN), TYMEAC_OK);
        tymeac_request *requests[1 + FOLLOWERS];
        for (int n = 0; n < COUNT(requests); n++)
            requests[n] = submit_checked(culprit + n, n == 0 ? HOLD : RETURN);
        release(culprit);
        for (int n = 0; n < COUNT(requests); n++) {
            CHECK(tymeac_wait(requests[n], PATIENCE_MS) != TYMEAC_PENDING);
            tymeac_request_free(requests[n]);
        }
        FINISH(submit_checked(MAX_TASKS - 1, RETURN), TYMEAC_OK);
        CHECK_EQUAL(seen->runs[culprit], 1);
        replaced += seen->pid[MAX_TASKS - 1] != seen->pid[culprit];
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id < rounds * ROUND; id++)
        CHECK(seen->runs[id] <= 1);
    return replaced;
}

static void fill_the_channel(tymeac_job *job) {
    (void)job;
    fill_at_random(channel_start, channel_len < 1 << 18 ? channel_len : 1 << 18);
}

PROCESS_CASE(a_worker_that_fills_its_channel_with_noise_is_replaced) {
    CHECK_EQUAL(survive(fill_the_channel, 10), 10);
}

static void spoil_the_header(tymeac_job *job) {
    (void)job;
    fill_at_random(channel_start, 4096);
}

PROCESS_CASE(noise_in_the_header_of_a_channel_hangs_nothing) { survive(spoil_the_header, 10); }

static void zero_the_header(tymeac_job *job) {
    (void)job;
    memset(channel_start, 0, 4096);
}

PROCESS_CASE(zeros_in_the_header_of_a_channel_do_no_lasting_harm) { survive(zero_the_header, 3); }

static void spoil_scattered_words(tymeac_job *job) {
    (void)job;
    for (int n = 0; n < 2000; n++)
        fill_at_random((uint8_t *)channel_start + rand_r(round_seed) % (1 << 14) * 8, 8);
}

PROCESS_CASE(noise_scattered_over_a_channel_hangs_nothing) { survive(spoil_scattered_words, 60); }

static void truncate_file(int fd) { CHECK(ftruncate(fd, 0) == -1); }

static void truncate_the_channel(tymeac_job *job) {
    (void)job;
    for_each_descriptor("/memfd:tymeac", truncate_file);
}

PROCESS_CASE(a_channel_cannot_be_truncated) { CHECK_EQUAL(survive(truncate_the_channel, 1), 0); }

static void empty_file(int fd) {
    CHECK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1 << 30) == 0);
}

static void empty_the_channel(tymeac_job *job) {
    (void)job;
    for_each_descriptor("/memfd:tymeac", empty_file);
}

PROCESS_CASE(a_worker_that_empties_its_channel_is_replaced) {
    CHECK_EQUAL(survive(empty_the_channel, 3), 3);
}

static void write_noise(int fd) {
    uint8_t noise[256];
    fill_at_random(noise, sizeof noise);
    CHECK(write(fd, noise, sizeof noise) > 0);
}

static void write_to_the_uplink(tymeac_job *job) {
    (void)job;
    for_each_descriptor("socket:", write_noise);
}

PROCESS_CASE(noise_on_a_workers_socket_hangs_nothing) { survive(write_to_the_uplink, 100); }

static void close_everything(tymeac_job *job) {
    (void)job;
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
        close(fd);
}

PROCESS_CASE(a_worker_that_closes_its_descriptors_hangs_nothing) { survive(close_everything, 3); }
