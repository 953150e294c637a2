// Runs the case that the command line names, and checks that it leaves nothing behind.

#include "harness.h"

#include <dirent.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

tymeac_scheduler *scheduler;
tymeac_isolation isolation;

static struct {
    const char *name;
    void (*run)(void);
} cases[512];
static int case_count;

static struct { int fd, original, file; } capture = {.fd = -1};

void add_case(const char *name, void (*run)(void)) {
    CHECK(case_count < COUNT(cases));
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

void fail(const char *place, const char *format, ...) {
    int out = capture.fd == STDERR_FILENO ? capture.original : STDERR_FILENO;
    va_list arguments;
    va_start(arguments, format);
    dprintf(out, "%s: ", place);
    vdprintf(out, format, arguments);
    dprintf(out, "\nlast error: %s\n", tymeac_last_error());
    va_end(arguments);
    if (last_stopped)
        kill(last_stopped, SIGCONT);
    _exit(1);
}

void check_equal(const char *place, const char *what, long long actual, long long expected) {
    if (actual != expected)
        fail(place, "%s is %lld, not %lld", what, actual, expected);
}

void check_status(const char *place, const char *what, tymeac_status actual,
                  tymeac_status expected) {
    if (actual != expected)
        fail(place, "%s is %s, not %s", what, tymeac_status_name(actual),
             tymeac_status_name(expected));
}

void check_mentions(const char *place, const char *text, const char *words) {
    if (!text || !strstr(text, words))
        fail(place, "'%s' is not in '%s'", words, text ? text : "(NULL)");
}

void finish(const char *place, tymeac_request *request, tymeac_status expected) {
    check_status(place, "the outcome", tymeac_wait(request, PATIENCE_MS), expected);
    if ((tymeac_error(request) == NULL) != (expected == TYMEAC_OK))
        fail(place, "tymeac_error disagrees with the outcome");
    tymeac_request_free(request);
}

int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

void pass_gate(atomic_int *gate) {
    while (!*gate)
        syscall(SYS_futex, gate, FUTEX_WAIT, 0, NULL);
}

void open_gate(atomic_int *gate) {
    *gate = 1;
    syscall(SYS_futex, gate, FUTEX_WAKE, INT_MAX);
}

pthread_t spawn(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

bool is_readable(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

char state_of(pid_t id) {
    char path[64], line[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", id);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return 'X';
    ssize_t len = read(fd, line, sizeof line - 1);
    close(fd);
    return len > 0 ? strrchr(line, ')')[2] : 'X';
}

bool is_running(pid_t pid) { return !strchr("XZ", state_of(pid)); }

// Counts the numbered entries of a directory: all of them, or those that `filter` accepts.
static int count_entries(const char *path, bool (*filter)(int)) {
    DIR *directory = opendir(path);
    CHECK(directory);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.' && (!filter || filter(atoi(entry->d_name)));
    closedir(directory);
    return count;
}

int count_descriptors(void) { return count_entries("/proc/self/fd", NULL); }

static bool is_other_and_awake(int tid) { return tid != gettid() && state_of(tid) != 'S'; }

bool other_threads_are_asleep(void) {
    return count_entries("/proc/self/task", is_other_and_awake) == 0;
}

bool reap_orphans(void) {
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        continue;
    return pid < 0 && errno == ECHILD;
}

void begin_capture(int fd) {
    capture.original = dup(fd);
    capture.file = memfd_create("capture", 0);
    CHECK(fcntl(capture.file, F_SETFL, O_APPEND) == 0 && dup2(capture.file, fd) == fd);
    capture.fd = fd;
}

const char *end_capture(void) {
    static char text[4096];
    ssize_t len = pread(capture.file, text, sizeof text - 1, 0);
    CHECK(len >= 0 && dup2(capture.original, capture.fd) == capture.fd);
    text[len] = '\0';
    close(capture.original);
    close(capture.file);
    capture.fd = -1;
    return text;
}

static void run_case(void (*run)(void)) {
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    int descriptors = count_descriptors();
    seen = shared_memory(sizeof *seen);
    CHECK((scheduler = tymeac_new(NULL)));

    run();

    tymeac_free(scheduler);
    // LeakSanitizer overlooks whatever a global points to.
    scheduler = NULL;
    work = front = order = NULL;
    bool has_descendants = waitpid(-1, NULL, WNOHANG | __WALL) != -1;
    CHECK(!has_descendants);
    // The kernel lists a thread for a moment after it has been joined.
    AWAIT(count_entries("/proc/self/task", NULL) == 1);
    CHECK_EQUAL(count_descriptors(), descriptors);
}

int main(int argc, char **argv) {
    for (int i = 0; argc == 3 && i < case_count; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            isolation = strcmp(argv[2], "process") == 0 ? TYMEAC_PROCESS : TYMEAC_THREAD;
            run_case(cases[i].run);
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CASE thread|process\n", argv[0]);
    return 2;
}
