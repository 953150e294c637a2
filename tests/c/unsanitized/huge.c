// A payload whose size does not fit an int goes both ways, and its memory is given back.

#include "../harness.h"

#include <sys/mman.h>
#include <sys/stat.h>

static const size_t HUGE = (size_t)3 << 30;
// It divides no power of two, so an offset that wraps round shows.
static const size_t PERIOD = 3 * 7 << 16;
static const long SLACK_KIB = 64 << 10;

// Maps one small file over and over, so that the test's own copy takes no memory.
static uint8_t *map_pattern(size_t len) {
    int file = memfd_create("pattern", 0);
    CHECK(ftruncate(file, PERIOD) == 0);
    uint8_t *start = mmap(NULL, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    for (size_t at = 0; at < len; at += PERIOD) {
        size_t piece = len - at < PERIOD ? len - at : PERIOD;
        CHECK(mmap(start + at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
              start + at);
    }
    close(file);
    unsigned seed = 1;
    for (size_t at = 0; at < PERIOD; at++)
        start[at] = (uint8_t)(rand_r(&seed) >> 8);
    return start;
}

// Leaves out the first byte, so that a reply that was never written cannot pass for one.
static int echo_the_rest(tymeac_job *job, void *user_data) {
    (void)user_data;
    seen->pid[0] = getpid();
    return tymeac_job_reply(job, tymeac_job_input(job).data + 1, tymeac_job_input(job).len - 1);
}

// A channel's memory is in use even where no process has it mapped.
static long kib_in_files(void) {
    long kib = 0;
    struct stat file;
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        kib += fstat(fd, &file) == 0 ? file.st_blocks / 2 : 0;
    return kib;
}

PROCESS_CASE(three_gib_go_both_ways_intact_and_the_memory_is_given_back) {
    declare(echo_the_rest, NULL, "");
    set_options(NULL, "max_bytes=none");
    CHECK_OK(tymeac_start(scheduler));
    uint8_t *input = map_pattern(HUGE + 1);
    tymeac_request *request;
    CHECK_OK(tymeac_call(work, input, HUGE + 1, NULL, &request));
    CHECK(output_is(request, input + 1, HUGE));
    munmap(input, HUGE + 1);
    CHECK(process_status(getpid(), "VmRSS") >= (long)(HUGE >> 10));
    tymeac_request_free(request);

    AWAIT(process_status(getpid(), "VmRSS") < SLACK_KIB);
    AWAIT(process_status(seen->pid[0], "VmRSS") < SLACK_KIB);
    AWAIT(kib_in_files() < SLACK_KIB);
}
