// The queue "work", whose handler does as it is told and logs it in shared memory.

#include "harness.h"

#include <sys/mman.h>

work_log *seen;
const tymeac_function *work;

// A store through NULL would be stopped by the sanitizer instead.
static void segfault(void) {
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static _Noreturn void hang(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (;;)
        pause();
}

int perform(tymeac_job *job, task todo) {
    // Cached, so that a job makes no system call and is tiny enough to be sent ahead in bulk.
    static _Thread_local pid_t pid, tid;
    if (!pid)
        pid = getpid(), tid = gettid();

    seen->pid[todo.id] = pid;
    seen->tid[todo.id] = tid;
    seen->position[todo.id] = seen->started++;
    seen->runs[todo.id]++;

    switch (todo.action) {
    case RETURN:
        break;
    case HOLD:
        pass_gate(&seen->gate[todo.id]);
        break;
    case NAP:
        usleep(todo.argument);
        break;
    case LINGER:
        AWAIT(tymeac_job_cancelled(job));
        break;
    case FAIL:
        tymeac_job_fail(job, "told to fail");
        return todo.argument;
    case RETIRE:
        tymeac_job_retire(job);
        break;
    case SEGFAULT:
        segfault();
        break;
    case ABORT:
        abort();
    case EXIT:
        exit(todo.argument);
    case HANG:
        hang();
    }
    seen->returned[todo.id]++;
    return tymeac_job_reply(job, &todo, sizeof todo);
}

int obey(tymeac_job *job, void *user_data) {
    (void)user_data;
    task todo;
    CHECK_EQUAL(tymeac_job_input(job).len, sizeof todo);
    memcpy(&todo, tymeac_job_input(job).data, sizeof todo);
    return perform(job, todo);
}

void set_options(const char *target, const char *options) {
    char name[32], value[32];
    for (int used; sscanf(options, " %31[^=]=%31s%n", name, value, &used) == 2; options += used)
        CHECK_OK(tymeac_set(scheduler, target, name, value));
    CHECK(*options == '\0');
}

const tymeac_function *add_queue(const char *name, tymeac_handler handler, void *user_data,
                                 const char *options) {
    CHECK_OK(tymeac_add_queue(scheduler, name, isolation, handler, user_data));
    set_options(name, "max_workers=1");
    set_options(name, options);
    const tymeac_function *function = tymeac_lookup(scheduler, name);
    CHECK(function);
    return function;
}

void declare(tymeac_handler handler, void *user_data, const char *options) {
    work = add_queue("work", handler, user_data, options);
}

void start(const char *options) {
    declare(obey, NULL, options);
    CHECK_OK(tymeac_start(scheduler));
}

tymeac_call_options with_priority(int priority) {
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.priority = priority;
    return options;
}

tymeac_call_options with_timeout(int64_t timeout_ms) {
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.timeout_ms = timeout_ms;
    return options;
}

tymeac_request *submit_with(task todo, tymeac_call_options options) {
    tymeac_request *request;
    CHECK_OK(tymeac_submit(work, &todo, sizeof todo, &options, &request));
    return request;
}

tymeac_request *submit(int id, task_action action) {
    return submit_with((task){id, action, 0}, (tymeac_call_options)TYMEAC_CALL_OPTIONS_INIT);
}

tymeac_status call(int id, task_action action) {
    return tymeac_call(work, &(task){id, action, 0}, sizeof(task), NULL, NULL);
}

tymeac_request *hold(int id) {
    tymeac_request *request = submit(id, HOLD);
    AWAIT(seen->runs[id]);
    return request;
}

void release(int id) { open_gate(&seen->gate[id]); }

void await_recovery(void) { AWAIT(call(MAX_TASKS - 1, RETURN) == TYMEAC_OK); }

bool output_is(const tymeac_request *request, const void *bytes, size_t len) {
    tymeac_bytes output = tymeac_output(request);
    return output.data && output.len == len && memcmp(output.data, bytes, len) == 0;
}

static void *shut_down(void *unused) {
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    return unused;
}

pthread_t begin_shutdown(void) {
    pthread_t thread = spawn(shut_down, NULL);
    AWAIT(tymeac_post(work, &(task){.id = MAX_TASKS - 1}, sizeof(task), NULL) == TYMEAC_SHUTDOWN);
    return thread;
}

static const char *after_key(const char *json, const char *name) {
    char key[64];
    int len = snprintf(key, sizeof key, "\"%s\":", name);
    CHECK_MENTIONS(json, key);
    return strstr(json, key) + len;
}

long queue_statistic(const char *queue, const char *name) {
    char *stats = tymeac_stats(scheduler);
    long value = atol(after_key(queue ? after_key(stats, queue) : stats, name));
    free(stats);
    return value;
}

long statistic(const char *name) { return queue_statistic(NULL, name); }

int count_in_stats(const char *text) {
    char *stats = tymeac_stats(scheduler);
    CHECK(stats);
    int count = 0;
    for (const char *rest = stats; (rest = strstr(rest, text)); rest++)
        count++;
    free(stats);
    return count;
}

int count_workers(void) { return count_in_stats("\"pid\":"); }
