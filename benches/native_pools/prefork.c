// One pre-forked worker on a socket pair, as C programmers write it by hand.
#include "pool.h"

#include <err.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool send_value(int socket, uint64_t value) {
    return write(socket, &value, sizeof value) == sizeof value;
}

static bool receive_value(int socket, uint64_t *value) {
    return recv(socket, value, sizeof *value, MSG_WAITALL) == sizeof *value;
}

static _Noreturn void serve(int socket) {
    uint64_t value;
    while (receive_value(socket, &value) && send_value(socket, handle_call(value))) {
    }
    _exit(0);
}

static void *start(unsigned workers, enum shape shape) {
    static int sockets[2];
    if (workers != 1 || shape != SHAPE_PLAIN)
        errx(2, "this pool has one worker, for plain calls");
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        err(1, "socketpair");
    pid_t worker = fork();
    if (worker < 0)
        err(1, "fork");
    if (worker == 0) {
        close(sockets[0]);
        serve(sockets[1]);
    }
    close(sockets[1]);
    return &sockets[0];
}

static uint64_t call(void *self, uint64_t value) {
    int socket = *(int *)self;
    uint64_t reply;
    if (!send_value(socket, value) || !receive_value(socket, &reply))
        errx(1, "the worker is gone");
    return reply;
}

static void stop(void *self) {
    close(*(int *)self);
    wait(NULL);
}

const struct pool pool_prefork = {.start = start, .call = call, .stop = stop};
