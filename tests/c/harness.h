// Cases, checks, and queues whose handlers do as they are told.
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
// How long to give what must not happen.
enum { MOMENT_MS = 25 };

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
pthread_t spawn(void *(*run)(void *), void *argument);
bool is_readable(int fd, int timeout_ms);
// The letter that ps shows for a process or a thread, or X if it is gone.
char state_of(pid_t id);
bool is_running(pid_t pid);
int count_descriptors(void);
bool other_threads_are_asleep(void);
// Reaps what has been orphaned, which all comes to this process. True if no descendant is left.
bool reap_orphans(void);
// Sends `fd` to a file, until `end_capture` returns what was written. The text is static.
void begin_capture(int fd);
const char *end_capture(void);

// Other processes

// Runs a piece of a case in a forked copy, which succeeds if that returns.
pid_t fork_copy(void (*run)(void));
// Reaps a child, and returns its status as waitpid gives it.
int await_end(pid_t child);
pid_t parent_of(pid_t pid);
// Returns once SIGSTOP has taken effect. If the case fails, it continues the last one stopped.
void stop_process(pid_t pid);
extern pid_t last_stopped;
// A number from /proc/PID/status, such as "VmRSS". Sizes are in KiB.
long process_status(pid_t pid, const char *name);

// The queue "work"

enum { MAX_TASKS = 50000 };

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

// Does a task and replies with it. Returns what a handler would.
int perform(tymeac_job *job, task);
// Performs the task that is its input.
int obey(tymeac_job *job, void *user_data);
// Options are written as in "max_workers=2 run_timeout=1s".
void set_options(const char *target, const char *options);
// Adds a queue, with one worker at most unless the options say otherwise.
const tymeac_function *add_queue(const char *name, tymeac_handler handler, void *user_data,
                                 const char *options);
// Adds "work" in that way.
void declare(tymeac_handler handler, void *user_data, const char *options);
// Declares it with `obey`, and starts the scheduler.
void start(const char *options);

tymeac_call_options with_priority(int priority);
tymeac_call_options with_timeout(int64_t timeout_ms);
tymeac_request *submit_with(task, tymeac_call_options);
tymeac_request *submit(int id, task_action action);
tymeac_status call(int id, task_action action);
// Returns once the task is running, and holding its worker.
tymeac_request *hold(int id);
void release(int id);
// Checks that the queue comes back by itself. It uses the last task id.
void await_recovery(void);
bool output_is(const tymeac_request *request, const void *bytes, size_t len);
// Shuts down with no limit, on a thread to be joined. Returns once "work" refuses the host.
pthread_t begin_shutdown(void);

// These read tymeac_stats, and take the first match, so they suit a scheduler with one queue.
long statistic(const char *name);
int count_in_stats(const char *text);
int count_workers(void);
long queue_statistic(const char *queue, const char *name);

// Queues whose jobs are pieces of a case

// A check that fails in one fails the case, or under process isolation crashes the job.
typedef void script(tymeac_job *job);

extern const tymeac_function *front;

// The handler of such a queue.
int run_script(tymeac_job *job, void *user_data);
// As `start`, with the queue "front" for scripts beside "work".
void start_with_front(const char *front_options, const char *work_options);
tymeac_request *submit_script(const tymeac_function *, script *);
tymeac_status call_script(const tymeac_function *, script *);
// Starts the scheduler, and runs the script here with no job and then in "front".
void run_in_host_and_handler(script *);
script do_nothing;

// The function "order", of the queues "price", "stock" and "ship", and "audit" for an agent

enum { PRICE, STOCK, SHIP, AUDIT, PARTS };

// The input of an order: what each queue is to perform.
typedef struct {
    task tasks[PARTS];
} order_form;

// The id of one part's task in the order of that number.
#define TASK(number, part) ((number)*PARTS + (part))
// With the actions that are given, as in FORM(0, [STOCK] = HOLD), and RETURN for the rest.
#define FORM(number, ...) form_of(number, (task_action[PARTS]){__VA_ARGS__})
enum { FAILURE_CODE = 7 };

extern const char *const part_names[PARTS];
extern const tymeac_function *order;

// The four queues share `queue_options`. There is an agent only if `options` has "agent=audit".
void declare_order(const char *queue_options, const char *options);
void start_order(const char *queue_options, const char *options);
// Makes "ship" come after the other two.
void ship_last(void);
order_form form_of(int number, const task_action actions[PARTS]);
// To "order", or to one of its queues. A `timeout_ms` of 0 is the function's.
tymeac_request *submit_form(const tymeac_function *, order_form, int64_t timeout_ms);
tymeac_request *submit_order(order_form);
tymeac_status wait_for_part(tymeac_request *request, int part);
// How a task's job was told that another part had ended, or TYMEAC_NOT_FOUND if it was not.
tymeac_status heard(int id, int part);
// Checks that exactly `room` parts can wait behind the one worker of each of the four queues.
// It uses the last order number.
void check_room(int room);

#endif
