// What an error says about a worker process that died, hung or grew.

#include "../harness.h"

#include <sys/mman.h>

enum { MIB = 1 << 20, TAIL = 4096 };

static script *mishap;

static int speak_and_come_to_grief(tymeac_job *job, void *user_data) {
    (void)user_data;
    fwrite(tymeac_job_input(job).data, 1, tymeac_job_input(job).len, stderr);
    mishap(job);
    return 0;
}

static void start_mishap(script *what, const char *options) {
    mishap = what;
    begin_capture(STDERR_FILENO);
    declare(speak_and_come_to_grief, NULL, options);
}

// Checks the words of a job whose innermost frame of this file is `frame`.
static void check_post_mortem(tymeac_status status, const char *summary, const char *frame) {
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request;
    CHECK_STATUS(tymeac_call(work, "last words\n", 11, NULL, &request), status);
    const char *error = tymeac_error(request), *stack = tymeac_error_stack(request);
    CHECK_MENTIONS(error, summary);
    CHECK_MENTIONS(stack, frame);
    CHECK_MENTIONS(strstr(stack, frame), "post_mortems.c:");
    CHECK_MENTIONS(strstr(stack, frame), "speak_and_come_to_grief");
    CHECK(strstr(error, summary) < strchr(error, '\n'));
    CHECK_MENTIONS(strstr(error, frame), "last words");
    CHECK(strcmp(tymeac_error_stderr(request), "last words\n") == 0);
    tymeac_request_free(request);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_MENTIONS(end_capture(), "last words\n");
}

enum { LINE_OF_THE_STORE = __LINE__ + 1 };
static void store_at_8(tymeac_job *job) { *(tymeac_job *volatile *)8 = job; }

PROCESS_CASE(a_fault_is_placed_by_address_and_line) {
    start_mishap(store_at_8, "");
    char place[64];
    snprintf(place, sizeof place, "post_mortems.c:%d", LINE_OF_THE_STORE);
    check_post_mortem(TYMEAC_WORKER_CRASH, "SIGSEGV at address 0x8", place);
}

static void call_nowhere(tymeac_job *job) {
    script *volatile nowhere = NULL;
    nowhere(job);
}

PROCESS_CASE(a_call_through_null_is_placed_by_its_caller) {
    start_mishap(call_nowhere, "");
    check_post_mortem(TYMEAC_WORKER_CRASH, "SIGSEGV", "call_nowhere");
}

static void stop_like_fortran(tymeac_job *job) { exit(!job); }

PROCESS_CASE(an_exit_is_placed) {
    start_mishap(stop_like_fortran, "");
    check_post_mortem(TYMEAC_WORKER_CRASH, "status 0", "stop_like_fortran");
}

static void spoil_the_heap(tymeac_job *job) {
    volatile size_t *block = malloc(5000 + !job), size = 1;
    block[-size] = 1;
    free((void *)block);
}

PROCESS_CASE(an_abort_inside_the_allocator_is_placed_and_has_the_allocators_words) {
    start_mishap(spoil_the_heap, "");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request;
    CHECK_STATUS(tymeac_call(work, "", 0, NULL, &request), TYMEAC_WORKER_CRASH);
    CHECK_MENTIONS(tymeac_error_stack(request), "spoil_the_heap");
    CHECK_MENTIONS(tymeac_error_stderr(request), "free()");
    tymeac_request_free(request);
    end_capture();
}

static void lock_twice(tymeac_job *job) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    while (job)
        pthread_mutex_lock(&mutex);
}

PROCESS_CASE(a_deadlock_is_placed) {
    start_mishap(lock_twice, "run_timeout=300ms");
    check_post_mortem(TYMEAC_RUN_TIMEOUT, "run_timeout", "lock_twice");
}

static int open_by_locking_twice(tymeac_job *job, void *user_data, void **state) {
    (void)state;
    return speak_and_come_to_grief(job, user_data);
}

PROCESS_CASE(an_open_that_hangs_is_placed) {
    start_mishap(lock_twice, "open_timeout=200ms");
    CHECK_OK(tymeac_set(scheduler, "work", "config", "last words\n"));
    CHECK_OK(tymeac_set_hooks(scheduler, "work", open_by_locking_twice, NULL));
    check_post_mortem(TYMEAC_STARTUP, "open_timeout", "lock_twice");
}

// It stops at 256 MiB, for the sake of the machine.
static void leak(tymeac_job *job) {
    for (int n = 0; n < 256; n++)
        memset(malloc(MIB), 1, MIB);
    lock_twice(job);
}

PROCESS_CASE(a_leak_past_memory_limit_is_placed) {
    start_mishap(leak, "memory_limit=16MiB");
    check_post_mortem(TYMEAC_MEMORY_LIMIT, "memory_limit", "leak");
}

static char *inherited;

static void reserve_and_read(tymeac_job *job) {
    int protection = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *reserved = mmap(NULL, 1024 * MIB, protection, flags, -1, 0);
    CHECK(job && !memchr(reserved, 1, 64 * MIB) && !memchr(inherited, 0, 64 * MIB));
    usleep(2 * MOMENT_MS * 1000);
}

PROCESS_CASE(memory_that_is_unwritten_or_the_hosts_is_no_growth) {
    inherited = memset(malloc(64 * MIB), 1, 64 * MIB);
    start_with_front("memory_limit=16MiB", "");
    CHECK_OK(call_script(front, reserve_and_read));
}

static void descend(tymeac_job *job) {
    volatile char frame[256] = {1};
    if (frame[0])
        descend(job);
    frame[1] = 1;
}

PROCESS_CASE(a_stack_overflow_is_named_and_its_recursion_shown_once) {
    start_with_front("", "");
    tymeac_request *request = submit_script(front, descend);
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK_MENTIONS(tymeac_error(request), "stack overflow");
    CHECK_MENTIONS(strstr(tymeac_error_stack(request), "descend"), "more times");
    CHECK(strlen(tymeac_error(request)) < 2000);
    tymeac_request_free(request);
}

static void abort_after_the_word(tymeac_job *job) {
    if (tymeac_job_input(job).data[0] == '!')
        abort();
}

PROCESS_CASE(the_last_words_are_not_those_of_quick_jobs_before) {
    start_mishap(abort_after_the_word, "");
    CHECK_OK(tymeac_start(scheduler));
    for (int round = 0; round < 20; round++) {
        for (int n = 0; n < 50; n++)
            CHECK_OK(tymeac_post(work, "secret", 6, NULL));
        tymeac_request *request;
        CHECK_STATUS(tymeac_call(work, "!", 1, NULL, &request), TYMEAC_WORKER_CRASH);
        if (strcmp(tymeac_error_stderr(request), "!") != 0)
            fail(HERE, "the last words are '%s'", tymeac_error_stderr(request));
        tymeac_request_free(request);
    }
    end_capture();
}

PROCESS_CASE(the_last_words_are_cut_to_their_end) {
    static char words[MIB];
    memset(words, '!', sizeof words);
    words[MIB - TAIL] = '[', words[MIB - 1] = ']';
    start_mishap(abort_after_the_word, "");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request;
    CHECK_STATUS(tymeac_call(work, words, MIB, NULL, &request), TYMEAC_WORKER_CRASH);
    CHECK_EQUAL(strlen(tymeac_error_stderr(request)), TAIL);
    CHECK(memcmp(tymeac_error_stderr(request), words + MIB - TAIL, TAIL) == 0);
    tymeac_request_free(request);
    end_capture();
}

static void flood(tymeac_job *job) {
    while (job)
        fputs("more and more and more\n", stderr);
}

PROCESS_CASE(a_standard_error_that_nobody_reads_holds_up_no_kill_start_or_shutdown) {
    int ends[2];
    begin_capture(STDERR_FILENO);
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) == STDERR_FILENO);
    start_with_front("run_timeout=300ms", "");
    tymeac_request *request = submit_script(front, flood);
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_RUN_TIMEOUT);
    CHECK_MENTIONS(tymeac_error_stack(request), "flood");
    CHECK_MENTIONS(tymeac_error_stderr(request), "more and more");
    tymeac_request_free(request);
    CHECK_OK(call_script(front, do_nothing));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    close(ends[0]), close(ends[1]);
    end_capture();
}

CASE(a_request_with_no_post_mortem_has_empty_ones) {
    start("");
    tymeac_request *failed = submit_with((task){0, FAIL, 1}, with_priority(0)), *held = hold(1);
    CHECK_STATUS(tymeac_wait(failed, PATIENCE_MS), TYMEAC_FAILED);
    tymeac_request *const requests[] = {NULL, failed, held};
    for (int i = 0; i < COUNT(requests); i++)
        CHECK(!*tymeac_error_stack(requests[i]) && !*tymeac_error_stderr(requests[i]));
    release(1);
    FINISH(held, TYMEAC_OK);
    tymeac_request_free(failed);
}
