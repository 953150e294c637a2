// Pre-forked workers on socket pairs, as C programmers write them by hand.
#include "pool.h"

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 64 };

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t one_is_free;
    unsigned count, free_count;
    // A call has a worker's socket to itself. For posts, all the workers read the first.
    int free_sockets[MAX_WORKERS];
    pid_t pids[MAX_WORKERS];
};

static void transmit(int socket, const void *data, size_t len) {
    if (write(socket, data, len) != (ssize_t)len)
        err(1, "write");
}

static void receive(int socket, void *data, size_t len) {
    if (len && recv(socket, data, len, MSG_WAITALL) != (ssize_t)len)
        errx(1, "the other side is gone");
}

static void send_message(int socket, const void *data, size_t len) {
    struct iovec pieces[] = {{&len, sizeof len}, {(void *)data, len}};
    if (writev(socket, pieces, 2) != (ssize_t)(sizeof len + len))
        err(1, "writev");
}

// Into a buffer that serves again.
static void *receive_message(int socket, size_t *len) {
    static void *buffer;
    receive(socket, len, sizeof *len);
    buffer = realloc(buffer, *len + 1);
    receive(socket, buffer, *len);
    return buffer;
}

static void serve_one(int socket, enum shape shape) {
    if (shape == SHAPE_BYTES) {
        size_t len;
        void *data = receive_message(socket, &len);
        handle_post(0);
        send_message(socket, data, len);
        return;
    }
    uint64_t value;
    receive(socket, &value, sizeof value);
    value = handle_call(value);
    if (shape != SHAPE_POSTS)
        transmit(socket, &value, sizeof value);
}

static void *start(unsigned count, enum shape shape) {
    struct workers *workers = malloc(sizeof *workers);
    *workers = (struct workers){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .one_is_free = PTHREAD_COND_INITIALIZER,
                                .count = count,
                                .free_count = count};
    int type = shape == SHAPE_POSTS ? SOCK_SEQPACKET : SOCK_STREAM, sockets[2];
    for (unsigned index = 0; index < count; index++) {
        if ((index == 0 || shape != SHAPE_POSTS) && socketpair(AF_UNIX, type, 0, sockets) != 0)
            err(1, "socketpair");
        workers->free_sockets[index] = sockets[0];
        if ((workers->pids[index] = fork()) < 0)
            err(1, "fork");
        if (workers->pids[index] == 0)
            for (prctl(PR_SET_PDEATHSIG, SIGKILL);;)
                serve_one(sockets[1], shape);
        if (shape != SHAPE_POSTS)
            close(sockets[1]);
    }
    return workers;
}

static void post(void *self, uint64_t value) {
    transmit(((struct workers *)self)->free_sockets[0], &value, sizeof value);
}

static uint64_t call(void *self, uint64_t value) {
    struct workers *workers = self;
    pthread_mutex_lock(&workers->lock);
    while (workers->free_count == 0)
        pthread_cond_wait(&workers->one_is_free, &workers->lock);
    int socket = workers->free_sockets[--workers->free_count];
    pthread_mutex_unlock(&workers->lock);

    transmit(socket, &value, sizeof value);
    receive(socket, &value, sizeof value);

    pthread_mutex_lock(&workers->lock);
    workers->free_sockets[workers->free_count++] = socket;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->one_is_free);
    return value;
}

static void echo(void *self, const void *data, size_t len, read_reply *read) {
    int socket = ((struct workers *)self)->free_sockets[0];
    send_message(socket, data, len);
    data = receive_message(socket, &len);
    read(data, len);
}

static void stop(void *self) {
    struct workers *workers = self;
    for (unsigned index = 0; index < workers->count; index++) {
        kill(workers->pids[index], SIGKILL);
        waitpid(workers->pids[index], NULL, 0);
    }
}

const struct pool pool_prefork = {
    .start = start, .post = post, .call = call, .stop = stop, .echo = echo};
