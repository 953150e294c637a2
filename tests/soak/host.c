// The C host. It judges nothing: it follows the commands on standard input, one a line with tabs
// between the words, and answers each with a line of JSON. host.py has the same commands.

#include "ledger.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CALLERS = 6, WINDOW = 16, MAX_WORDS = 8 };

static tymeac_scheduler *scheduler;
static pthread_t collector;
static atomic_uint next_number, end_number, busy_callers;
static atomic_bool is_collecting;

struct awaited {
    tymeac_request *request;
    struct entry *entry;
};

static void await(struct awaited awaited) {
    if (awaited.request) {
        tymeac_wait(awaited.request, -1);
        record_end(awaited.request, awaited.entry);
        tymeac_request_free(awaited.request);
    }
}

static void *call(void *unused) {
    struct awaited window[WINDOW] = {0};
    unsigned waits = 0;
    for (unsigned number; (number = next_number++) < end_number;) {
        struct entry *entry = &ledger->entries[number];
        tymeac_request *request = entry->verb == NESTED ? NULL : make_request(scheduler, entry);
        if (!request || entry->verb == TAG)
            continue;
        if (entry->verb == CALLBACK)
            tymeac_on_done(request, record_end, entry);
        if (entry->cancel) {
            tymeac_wait(request, number % 3);
            entry->was_withdrawn = tymeac_cancel(request, entry->cancel == FORCED) == TYMEAC_OK;
        }
        if (entry->verb == WAIT) {
            await(window[waits % WINDOW]);
            window[waits++ % WINDOW] = (struct awaited){request, entry};
            continue;
        }
        if (entry->verb == CALL)
            record_end(request, entry);
        tymeac_request_free(request);
    }
    for (int place = 0; place < WINDOW; place++)
        await(window[place]);
    busy_callers--;
    return unused;
}

static void *collect(void *unused) {
    struct pollfd bell = {.fd = tymeac_fd(scheduler), .events = POLLIN};
    while (is_collecting) {
        tymeac_request *request;
        if (poll(&bell, 1, 100) > 0 && (request = tymeac_next(scheduler))) {
            record_end(request, tymeac_tag(request));
            tymeac_request_free(request);
        }
    }
    return unused;
}

static int add_queue(const char *name, const char *where, const char *kind, const char *plugin) {
    tymeac_isolation isolation = strcmp(where, "thread") ? TYMEAC_PROCESS : TYMEAC_THREAD;
    if (!strcmp(kind, "plugin"))
        return tymeac_add_plugin_queue(scheduler, name, isolation, plugin, "work");
    tymeac_handler handler = strcmp(kind, "deferring") ? work : work_later;
    tymeac_status status = tymeac_add_queue(scheduler, name, isolation, handler, NULL);
    return status ? status : tymeac_set_hooks(scheduler, name, work_open, work_close);
}

// The last but one of the queues comes after those before it, and the last is the agent.
static int add_function(const char *name, const char *const *queues, size_t count) {
    return tymeac_add_function(scheduler, name, queues, count - 1) ||
           tymeac_set_after(scheduler, name, queues[count - 2], queues, count - 2) ||
           tymeac_set(scheduler, name, "agent", queues[count - 1]);
}

static int start(void) {
    is_collecting = true;
    return tymeac_start(scheduler) || pthread_create(&collector, NULL, collect, NULL);
}

static int run(unsigned first, unsigned end) {
    next_number = first;
    end_number = end;
    busy_callers = CALLERS;
    for (int caller = 0; caller < CALLERS; caller++)
        spawn(call, NULL);
    return 0;
}

static int shut_down(void) {
    tymeac_status status = tymeac_shutdown(scheduler, -1);
    is_collecting = false;
    pthread_join(collector, NULL);
    tymeac_free(scheduler);
    return status;
}

static void purge(const tymeac_stalled_request *stalled, void *count) {
    printf("%s[%llu, \"%s\", %d]", (*(int *)count)++ ? "," : "",
           (unsigned long long)short_id(stalled->id), stalled->name, stalled->status);
    tymeac_stalled_purge(scheduler, stalled->id.text);
}

#define IS(command) (!strcmp(words[0], command))

static int obey(const char *const *words, size_t count) {
    if (IS("queue"))
        return add_queue(words[1], words[2], words[3], words[4]);
    if (IS("function"))
        return add_function(words[1], words + 2, count - 2);
    if (IS("set"))
        return tymeac_set(scheduler, *words[1] ? words[1] : NULL, words[2], words[3]);
    if (IS("start"))
        return start();
    if (IS("run"))
        return run(atoi(words[1]), atoi(words[2]));
    if (IS("busy"))
        return busy_callers;
    if (IS("pause"))
        return tymeac_pause(scheduler, words[1]);
    if (IS("resume"))
        return tymeac_resume(scheduler, words[1]);
    if (IS("kill"))
        return tymeac_kill(scheduler, words[1], atoll(words[2]));
    if (IS("reload"))
        return tymeac_reload(scheduler, words[1], words[2]);
    if (IS("trim"))
        return malloc_trim(0), 0;
    return IS("shutdown") ? shut_down() : -1;
}

int main(void) {
    scheduler = tymeac_new("soak");
    for (char line[8192]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        const char *words[MAX_WORDS] = {0};
        size_t count = 0;
        for (char *rest = strtok(line, "\n"); rest && count < MAX_WORDS;)
            words[count++] = strsep(&rest, "\t");
        if (IS("stats")) {
            char *stats = tymeac_stats(scheduler);
            puts(stats);
            free(stats);
        } else if (IS("purge")) {
            printf("[");
            tymeac_stalled(scheduler, purge, &(int){0});
            puts("]");
        } else {
            int answer = obey(words, count);
            if (answer && !IS("busy"))
                fprintf(stderr, "%s: %s\n", words[0], tymeac_last_error());
            printf("%d\n", answer);
        }
    }
}
