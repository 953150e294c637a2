// Cases, checks, and a queue whose handler does as it is told.
//
// Each case runs in a process of its own, with a new scheduler. Afterwards the harness frees that
// scheduler, and fails the case if a thread, a descriptor or a descendant process is left.

#ifndef HARNESS_H
#define HARNESS_H

#define _GNU_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tymeac.h>

// test_c.py finds these by name. It runs a CASE once under each isolation.
#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); }           \
    static void name(void)
#define THREAD_CASE CASE
#define PROCESS_CASE CASE

#define STRING(token) #token
#define PLACE_OF(line) __FILE__ ":" STRING(line)
#define HERE PLACE_OF(__LINE__)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

// How long to wait for what is sure to happen. Only a failing case waits this long.
enum { PATIENCE_MS = 20000 };

#define CHECK(condition) ((condition) ? (void)0 : fail(HERE, "%s", #condition))
#define CHECK_EQUAL(actual, expected) check_equal(HERE, #actual, actual, expected)
#define CHECK_STATUS(call, expected) check_status(HERE, #call, call, expected)
#define CHECK_OK(call) check_status(HERE, #call, call, TYMEAC_OK)
#define CHECK_MENTIONS(text, words) check_mentions(HERE, text, words)
// Waits for a condition that no descriptor or request announces.
#define AWAIT(condition)                                                                           \
    for (int64_t give_up = now_us() + PATIENCE_MS * 1000; !(condition); usleep(200))               \
    now_us() < give_up ? (void)0 : fail(HERE, "it never came true that %s", #condition)
// Waits for a request, checks how it ended, and frees it.
#define FINISH(request, expected) finish(HERE, request, expected)

void add_case(const char *name, void (*run)(void));
_Noreturn void fail(const char *place, const char *format, ...);
void check_equal(const char *place, const char *what, long long actual, long long expected);
void check_status(const char *place, const char *what, tymeac_status actual,
                  tymeac_status expected);
void check_mentions(const char *place, const char *text, const char *words);
void finish(const char *place, tymeac_request *request, tymeac_status expected);

extern tymeac_scheduler *scheduler;
extern tymeac_isolation isolation;

// The operating system

int64_t now_us(void);
// Zeroed memory that worker processes share with the host, if it is taken before the start.
void *shared_memory(size_t size);
// A gate starts shut, and stays open once it is opened. It works across processes.
void pass_gate(atomic_int *gate);
void open_gate(atomic_int *gate);
bool is_readable(int fd, int timeout_ms);
bool is_running(pid_t pid);
int count_descriptors(void);
bool other_threads_are_asleep(void);
// Reaps what has been orphaned, which all comes to this process. True if no descendant is left.
bool reap_orphans(void);
// Sends `fd` to a file, until `end_capture` returns what was written. The text is static.
void begin_capture(int fd);
const char *end_capture(void);

// The queue "work"

enum { MAX_TASKS = 20000 };

typedef enum {
    RETURN,
    HOLD,   // until `release`
    NAP,    // for `argument` microseconds
    LINGER, // until the job is cancelled
    FAIL,   // with the code `argument`
    RETIRE, // the worker
    SEGFAULT,
    ABORT,
    EXIT, // with the status `argument`
    HANG, // with every signal blocked
} task_action;

// The input of a job. `id` is below MAX_TASKS.
typedef struct {
    int id;
    task_action action;
    int argument;
} task;

// What the workers have done, by task id.
typedef struct {
    atomic_int runs[MAX_TASKS];
    atomic_int returned[MAX_TASKS];
    atomic_int position[MAX_TASKS]; // how many jobs had started before it
    atomic_int pid[MAX_TASKS];
    atomic_int tid[MAX_TASKS];
    atomic_int gate[MAX_TASKS];
    atomic_int started;
} work_log;

extern work_log *seen;
extern const tymeac_function *work;

// Does the task that is its input, and replies with that input.
int obey(tymeac_job *job, void *user_data);
// Options are written as in "max_workers=2 run_timeout=1s".
void set_options(const char *target, const char *options);
// Adds the queue, with one worker at most unless the options say otherwise.
void declare(tymeac_handler handler, void *user_data, const char *options);
// Declares it with `obey`, and starts the scheduler.
void start(const char *options);

tymeac_call_options with_priority(int priority);
tymeac_request *submit_with(task, tymeac_call_options);
tymeac_request *submit(int id, task_action action);
tymeac_status call(int id, task_action action);
// Returns once the task is running, and holding its worker.
tymeac_request *hold(int id);
void release(int id);
bool output_is(const tymeac_request *request, const void *bytes, size_t len);

// These read tymeac_stats, and take the first match, so they suit a scheduler with one queue.
long statistic(const char *name);
int count_in_stats(const char *text);
int count_workers(void);

#endif
