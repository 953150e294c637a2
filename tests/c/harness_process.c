// Making, stopping and looking at other processes.

#include "harness.h"

pid_t last_stopped;

pid_t fork_copy(void (*run)(void)) {
    // The sanitizer's allocator does not survive a fork in the middle of another thread's malloc.
    AWAIT(other_threads_are_asleep());
    pid_t copy = fork();
    CHECK(copy >= 0);
    if (copy == 0) {
        // Bounds its life if the case fails.
        alarm(2 * PATIENCE_MS / 1000);
        run();
        _exit(0);
    }
    return copy;
}

int await_end(pid_t child) {
    int status = 0;
    AWAIT(waitpid(child, &status, WNOHANG) == child);
    return status;
}

long process_status(pid_t pid, const char *name) {
    char path[64], key[64], text[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int fd = open(path, O_RDONLY), key_len = snprintf(key, sizeof key, "\n%s:", name);
    CHECK(fd >= 0 && read(fd, text, sizeof text - 1) > 0);
    close(fd);
    CHECK_MENTIONS(text, key);
    return atol(strstr(text, key) + key_len);
}

pid_t parent_of(pid_t pid) { return (pid_t)process_status(pid, "PPid"); }

void stop_process(pid_t pid) {
    CHECK(pid > 0 && kill(pid, SIGSTOP) == 0);
    last_stopped = pid;
    AWAIT(state_of(pid) == 'T');
}
