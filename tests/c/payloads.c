// Inputs and outputs of every size arrive intact.

#include "harness.h"

enum { MiB = 1 << 20, LARGEST = 64 * MiB, OFFSETS = 251 };

// Payloads are slices of this, from offsets that differ between neighbours.
static uint8_t *noise;

// What each job is to find and to reply. It is kept apart, since an input may be empty.
typedef struct {
    size_t in, out;
} exchange;
static struct {
    exchange planned[MAX_TASKS];
    atomic_int next;
} * plan;

static const uint8_t *input_of(int id) { return noise + id % OFFSETS; }
static const uint8_t *output_of(int id) { return noise + OFFSETS + id % OFFSETS; }

static int follow_plan(tymeac_job *job, void *user_data) {
    (void)user_data;
    int id = plan->next++;
    tymeac_bytes input = tymeac_job_input(job);
    tymeac_job_reply(job, "replaced", 8);
    tymeac_status status = tymeac_job_reply(job, output_of(id), plan->planned[id].out);
    // Checked last, since a reply must not disturb the input.
    if (!input.data || input.len != plan->planned[id].in ||
        memcmp(input.data, input_of(id), input.len) != 0)
        return tymeac_job_fail(job, "the input is damaged");
    return status;
}

static void start_exchanges(size_t largest) {
    size_t words = (largest + 2 * OFFSETS) / sizeof(uint64_t) + 1;
    uint64_t *random = shared_memory(words * sizeof *random), state = 1;
    for (size_t i = 0; i < words; i++)
        random[i] = state = state * 6364136223846793005u + 1442695040888963407u;
    noise = (uint8_t *)random;
    plan = shared_memory(sizeof *plan);
    declare(follow_plan, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
}

// Keeps up to `window` requests in flight.
static void run_exchanges(const exchange *exchanges, int count, int window) {
    memcpy(plan->planned, exchanges, count * sizeof *exchanges);
    plan->next = 0;
    tymeac_request *requests[count];
    for (int sent = 0, id = 0; id < count; id++) {
        for (; sent < count && sent < id + window; sent++)
            CHECK_OK(
                tymeac_submit(work, input_of(sent), exchanges[sent].in, NULL, &requests[sent]));
        CHECK_OK(tymeac_wait(requests[id], PATIENCE_MS));
        if (!output_is(requests[id], output_of(id), exchanges[id].out))
            fail(HERE, "%zu bytes in, %zu out: damaged", exchanges[id].in, exchanges[id].out);
        tymeac_request_free(requests[id]);
    }
}

// The sizes near which a payload changes where it is kept, or how it travels.
static const size_t edges[] = {32, 216, 4096, 16384};

CASE(each_size_around_the_edges_arrives_intact_both_ways) {
    enum { REACH = 32 };
    start_exchanges(MiB);
    exchange exchanges[COUNT(edges) * (2 * REACH + 1) * 3];
    int count = 0;
    for (int i = 0; i < COUNT(edges); i++) {
        for (size_t size = edges[i] - REACH; size <= edges[i] + REACH; size++) {
            exchanges[count++] = (exchange){size, size};
            exchanges[count++] = (exchange){size, 0};
            exchanges[count++] = (exchange){0, size};
        }
    }
    run_exchanges(exchanges, count, 1);
    run_exchanges(exchanges, count, count);
}

static size_t any_size(unsigned *seed) {
    int kind = rand_r(seed) % 100;
    if (kind < 2)
        return rand_r(seed) % MiB;
    return kind < 40 ? (size_t)kind - 2 : edges[kind % COUNT(edges)] - 2 + rand_r(seed) % 5;
}

CASE(mixed_sizes_arrive_intact_when_pipelined) {
    start_exchanges(MiB);
    exchange exchanges[3000];
    unsigned seed = 1;
    for (int id = 0; id < COUNT(exchanges); id++) {
        exchanges[id].in = any_size(&seed);
        exchanges[id].out = any_size(&seed);
    }
    run_exchanges(exchanges, COUNT(exchanges), 7);
    run_exchanges(exchanges, COUNT(exchanges), COUNT(exchanges));
}

CASE(large_payloads_arrive_intact_between_small_ones) {
    start_exchanges(LARGEST);
    const exchange exchanges[] = {
        {1, LARGEST}, {1, 1}, {LARGEST, 1}, {0, 0}, {LARGEST - 1, LARGEST - 1}, {MiB + 1, 3 * MiB},
    };
    run_exchanges(exchanges, COUNT(exchanges), COUNT(exchanges));
}

CASE(max_payload_bounds_inputs_and_outputs) {
    start_exchanges(MiB);
    const size_t limits[] = {10, 1000, 100000};
    for (int i = 0; i < COUNT(limits); i++) {
        char text[16];
        snprintf(text, sizeof text, "%zu", limits[i]);
        CHECK_OK(tymeac_set(scheduler, NULL, "max_payload", text));
        run_exchanges(&(exchange){limits[i], limits[i]}, 1, 1);

        tymeac_request *request;
        CHECK_STATUS(tymeac_call(work, noise, limits[i] + 1, NULL, &request), TYMEAC_TOO_LARGE);
        CHECK_MENTIONS(tymeac_last_error(), "max_payload");
        CHECK(!request && plan->next == 1);

        plan->planned[1] = (exchange){0, limits[i] + 1};
        CHECK_STATUS(tymeac_call(work, NULL, 0, NULL, &request), TYMEAC_TOO_LARGE);
        CHECK_MENTIONS(tymeac_error(request), "max_payload");
        FINISH(request, TYMEAC_TOO_LARGE);
    }
}

CASE(the_input_is_copied_before_submit_returns) {
    start("");
    tymeac_request *held = hold(0), *request;
    task todo = {.id = 1};
    CHECK_OK(tymeac_submit(work, &todo, sizeof todo, NULL, &request));
    todo.id = 2;
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(request, TYMEAC_OK);
    CHECK(seen->runs[1] && !seen->runs[2]);
}
