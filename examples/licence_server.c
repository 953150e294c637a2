// A server has more clients than its back end has licences, and the back end crashes and hangs.
// Each worker takes a licence in `open`, and max_workers holds even while workers are replaced, so
// a fifth is never asked for. One epoll loop serves the sockets and, by tymeac_fd, the outcomes.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <tymeac.h>
#include <unistd.h>

#define WORKERS "4"
enum { LICENCES = 4, CLIENTS = 40 };

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "%m; %s\n", tymeac_last_error());
        exit(EXIT_FAILURE);
    }
}

// The back end. A licence is the lock on one of four files, which lasts until its holder ends.
static char licence_files[LICENCES][256];

static int take_licence(tymeac_job *job, void *user_data, void **state) {
    (void)user_data, (void)state;
    for (int i = 0; i < LICENCES; i++) {
        int file = open(licence_files[i], O_RDONLY);
        if (flock(file, LOCK_EX | LOCK_NB) == 0)
            return tymeac_storage_add(tymeac_job_scheduler(job), "granted", 1, NULL);
        close(file);
    }
    tymeac_storage_add(tymeac_job_scheduler(job), "refused", 1, NULL);
    return tymeac_job_fail(job, "every licence is in use");
}

// A question is one letter, and its answer the capital.
static int answer(tymeac_job *job, void *user_data) {
    (void)user_data;
    char question = tymeac_job_input(job).data[0], capital = question - 'a' + 'A';
    if (question == 'c')
        raise(SIGSEGV);
    while (question == 'h')
        pause();
    return tymeac_job_reply(job, &capital, 1);
}

// The server. A client sends one question, and reads the reply until the connection closes.
static struct sockaddr_in address = {.sin_family = AF_INET};

static void watch(int epoll, int fd, uint32_t flags) {
    struct epoll_event event = {.events = EPOLLIN | flags, .data.fd = fd};
    require(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
}

static void reply(int client, tymeac_status status, tymeac_bytes output) {
    char line[64];
    snprintf(line, sizeof line, "%s %.*s", tymeac_status_name(status), (int)output.len,
             output.data);
    send(client, line, strlen(line), MSG_NOSIGNAL); // The client may have left.
    close(client);
}

static void serve(tymeac_scheduler *scheduler, int listener, int clients) {
    const tymeac_function *back_end = tymeac_lookup(scheduler, "back end");
    int epoll = epoll_create1(0), outcomes = tymeac_fd(scheduler);
    watch(epoll, listener, 0);
    watch(epoll, outcomes, 0);
    while (clients > 0) {
        struct epoll_event event;
        if (epoll_wait(epoll, &event, 1, -1) != 1)
            continue;
        tymeac_request *request;
        if (event.data.fd == listener) {
            watch(epoll, accept4(listener, NULL, NULL, SOCK_NONBLOCK), EPOLLONESHOT);
        } else if (event.data.fd == outcomes) {
            for (; (request = tymeac_next(scheduler)); clients--) {
                int client = (intptr_t)tymeac_tag(request) - 1;
                reply(client, tymeac_wait(request, 0), tymeac_output(request));
                tymeac_request_free(request);
            }
        } else {
            int client = event.data.fd;
            tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
            options.tag = (void *)((intptr_t)client + 1); // A tag is not NULL.
            char question;
            tymeac_status status = read(client, &question, 1) == 1
                                       ? tymeac_submit(back_end, &question, 1, &options, &request)
                                       : TYMEAC_INVALID;
            if (status != TYMEAC_OK) {
                reply(client, status, (tymeac_bytes){(const uint8_t *)"", 0});
                clients--;
            }
        }
    }
    close(epoll);
}

// The clients, all at once. Of every ten questions, one crashes the back end and one hangs it.
static void *ask(void *unused) {
    int sockets[CLIENTS], answered = 0, crashed = 0, hung = 0;
    for (int i = 0; i < CLIENTS; i++) {
        sockets[i] = socket(AF_INET, SOCK_STREAM, 0);
        require(connect(sockets[i], (struct sockaddr *)&address, sizeof address) == 0);
        require(write(sockets[i], &"abcdefghij"[i % 10], 1) == 1);
    }
    for (int i = 0; i < CLIENTS; i++) {
        char line[64] = "", right[] = {'O', 'K', ' ', 'A' + i % 10, '\0'};
        require(recv(sockets[i], line, sizeof line - 1, MSG_WAITALL) > 0);
        close(sockets[i]);
        answered += strcmp(line, right) == 0;
        crashed += strcmp(line, "WORKER_CRASH ") == 0;
        hung += strcmp(line, "RUN_TIMEOUT ") == 0;
    }
    printf("%d clients: %d answered, %d crashed, %d hung\n", CLIENTS, answered, crashed, hung);
    return unused;
}

static long count(tymeac_scheduler *scheduler, const char *key) {
    int64_t sum;
    require(tymeac_storage_add(scheduler, key, 0, &sum) == TYMEAC_OK);
    return sum;
}

int main(void) {
    for (int i = 0; i < LICENCES; i++) {
        const char *folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
        snprintf(licence_files[i], sizeof *licence_files, "%s/licence-XXXXXX", folder);
        require(close(mkstemp(licence_files[i])) == 0);
    }
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    require(scheduler != NULL);
    require(tymeac_add_queue(scheduler, "back end", TYMEAC_PROCESS, answer, NULL) == TYMEAC_OK);
    require(tymeac_set_hooks(scheduler, "back end", take_licence, NULL) == TYMEAC_OK);
    require(tymeac_set(scheduler, "back end", "max_workers", WORKERS) == TYMEAC_OK);
    require(tymeac_set(scheduler, "back end", "min_workers", WORKERS) == TYMEAC_OK);
    require(tymeac_set(scheduler, "back end", "run_timeout", "500ms") == TYMEAC_OK);
    require(tymeac_start(scheduler) == TYMEAC_OK);

    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    require(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 128) == 0);
    require(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    pthread_t clients;
    require(pthread_create(&clients, NULL, ask, NULL) == 0);
    serve(scheduler, listener, CLIENTS);
    pthread_join(clients, NULL);

    require(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
    printf("licences granted: %ld\n", count(scheduler, "granted"));
    printf("asked for a fifth: %ld times\n", count(scheduler, "refused"));
    tymeac_free(scheduler);
    for (int i = 0; i < LICENCES; i++)
        unlink(licence_files[i]);
}
