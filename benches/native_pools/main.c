// Takes one measurement of the contender POOL. runner/measure.py describes the dialogue.
#include "handlers.h"
#include "workloads.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void pause_for_runner(void) {
    puts("paused");
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv) {
    if (argc != 5)
        errx(2, "usage: %s WORKLOAD WORKERS WARM_UP_SECONDS SECONDS", argv[0]);
    const struct workload *workload = find_workload(argv[1]);
    unsigned workers = (unsigned)atoi(argv[2]);
    map_tallies();
    struct caller caller = {.pool = &POOL, .self = POOL.start(workers, workload->shape)};

    double warm_up_seconds = atof(argv[3]);
    if (warm_up_seconds > 0)
        workload->run(&caller, warm_up_seconds);
    uint64_t warm_up_requests = caller.sent;

    pause_for_runner();
    double value = workload->run(&caller, atof(argv[4]));
    pause_for_runner();

    POOL.stop(caller.self);
    if (workload->shape != SHAPE_ELSEWHERE)
        check_handled(&caller, workload);
    printf("%.9g %" PRIu64 "\n", value, caller.sent - warm_up_requests);
    return 0;
}
