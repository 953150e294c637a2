// GLib's GThreadPool, with exclusive threads. A value, never 0, travels as the pointer itself.
#include "pool.h"

#include <glib.h>

// Values are small, which leaves the top bits to say what is to be done with them.
#define WANTS_REPLY ((uint64_t)1 << 63)
#define WANTS_RELAY ((uint64_t)1 << 62)

struct workers {
    GThreadPool *pool;
    GAsyncQueue *replies;
};

static struct workers outer, inner;

static void post(void *self, uint64_t value) {
    g_thread_pool_push(((struct workers *)self)->pool, GSIZE_TO_POINTER(value), NULL);
}

static uint64_t next_reply(struct workers *workers) {
    return GPOINTER_TO_SIZE(g_async_queue_pop(workers->replies));
}

static uint64_t call(void *self, uint64_t value) {
    post(self, value | WANTS_REPLY);
    return next_reply(self);
}

static void call_parts(void *self, uint64_t value, uint64_t replies[PARTS]) {
    for (int part = 0; part < PARTS; part++)
        post(self, value | WANTS_REPLY);
    for (int part = 0; part < PARTS; part++)
        replies[part] = next_reply(self);
}

static uint64_t call_nested(void *self, uint64_t value) {
    post(self, value | WANTS_RELAY);
    return next_reply(self);
}

static uint64_t relay(uint64_t value) {
    handle_post(value);
    return call(&inner, value);
}

static void on_task(gpointer task, gpointer replies) {
    uint64_t value = GPOINTER_TO_SIZE(task);
    if (value & WANTS_REPLY)
        g_async_queue_push(replies, GSIZE_TO_POINTER(handle_call(value & ~WANTS_REPLY)));
    else if (value & WANTS_RELAY)
        g_async_queue_push(replies, GSIZE_TO_POINTER(relay(value & ~WANTS_RELAY)));
    else
        handle_post(value);
}

static struct workers start_workers(unsigned count) {
    GAsyncQueue *replies = g_async_queue_new();
    return (struct workers){g_thread_pool_new(on_task, replies, (gint)count, TRUE, NULL), replies};
}

static void stop_workers(struct workers *workers) {
    g_thread_pool_free(workers->pool, FALSE, TRUE);
    g_async_queue_unref(workers->replies);
}

static void *start(unsigned workers, enum shape shape) {
    outer = start_workers(workers);
    if (shape == SHAPE_NESTED)
        inner = start_workers(workers);
    return &outer;
}

static void stop(void *self) {
    stop_workers(self);
    if (inner.pool)
        stop_workers(&inner);
}

const struct pool pool_glib = {start, post, call, call_parts, call_nested, NULL, stop};
