// A call over NATS: to a responder of the official C client's or to `tymeac serve`, and from that
// client or from a remote queue.
#include "pool.h"

#include <err.h>
#include <nats/nats.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tymeac.h>
#include <unistd.h>

#define TARGET "bench.increment"

enum { PATIENCE_MS = 5000 };

static pid_t server;

static void check(natsStatus status) {
    if (status != NATS_OK)
        errx(1, "%s", natsStatus_GetText(status));
}

static uint64_t decode(const void *data, size_t len) {
    uint64_t value;
    if (len != sizeof value)
        errx(1, "a payload has %zu bytes", len);
    memcpy(&value, data, sizeof value);
    return value;
}

static natsConnection *connect_to_broker(void) {
    natsOptions *options;
    natsConnection *connection;
    check(natsOptions_Create(&options));
    check(natsOptions_SetURL(options, getenv("NATS_URL")));
    // What its docs recommend for requests and replies.
    check(natsOptions_SetSendAsap(options, true));
    check(natsConnection_Connect(&connection, options));
    return connection;
}

static void on_request(natsConnection *connection, natsSubscription *subscription, natsMsg *request,
                       void *unused) {
    (void)subscription, (void)unused;
    uint64_t reply = decode(natsMsg_GetData(request), natsMsg_GetDataLength(request)) + 1;
    check(natsConnection_Publish(connection, natsMsg_GetReply(request), &reply, sizeof reply));
    natsMsg_Destroy(request);
}

static void respond(void) {
    natsSubscription *subscription;
    check(natsConnection_QueueSubscribe(&subscription, connect_to_broker(), "tymeac." TARGET,
                                        "bare", on_request, NULL));
    for (;;)
        pause();
}

static void serve(void) {
    execlp("tymeac", "tymeac", "serve", "over_nats/plugin.toml", "--nats", getenv("NATS_URL"),
           NULL);
    err(1, "tymeac");
}

// Returns once it answers.
static natsConnection *start_server(void (*run)(void)) {
    if ((server = fork()) == 0)
        run();
    natsConnection *connection = connect_to_broker();
    natsMsg *reply;
    while (natsConnection_Request(&reply, connection, "tymeac." TARGET, &(uint64_t){0}, 8,
                                  PATIENCE_MS) == NATS_NO_RESPONDERS &&
           waitpid(server, NULL, WNOHANG) == 0)
        usleep(1000);
    return connection;
}

static void *start_bare(unsigned workers, enum shape shape) {
    (void)workers, (void)shape;
    return start_server(respond);
}

static void *start_served(unsigned workers, enum shape shape) {
    (void)workers, (void)shape;
    return start_server(serve);
}

static void *start_remote(unsigned workers, enum shape shape) {
    natsConnection_Destroy(start_served(workers, shape));
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    if (tymeac_add_remote_queue(scheduler, "far", getenv("NATS_URL"), TARGET) ||
        tymeac_start(scheduler))
        errx(1, "%s", tymeac_last_error());
    return (void *)tymeac_lookup(scheduler, "far");
}

static uint64_t request(void *connection, uint64_t value) {
    natsMsg *reply;
    check(natsConnection_Request(&reply, connection, "tymeac." TARGET, &value, sizeof value,
                                 PATIENCE_MS));
    value = decode(natsMsg_GetData(reply), natsMsg_GetDataLength(reply));
    natsMsg_Destroy(reply);
    return value;
}

static uint64_t call(void *function, uint64_t value) {
    tymeac_request *request;
    if (tymeac_call(function, &value, sizeof value, NULL, &request) != TYMEAC_OK)
        errx(1, "%s", tymeac_last_error());
    value = decode(tymeac_output(request).data, tymeac_output(request).len);
    tymeac_request_free(request);
    return value;
}

static void stop(void *self) {
    (void)self;
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
}

const struct pool pool_nats_bare = {.start = start_bare, .call = request, .stop = stop};
const struct pool pool_nats_served = {.start = start_served, .call = request, .stop = stop};
const struct pool pool_nats_remote = {.start = start_remote, .call = call, .stop = stop};
