// Decodes every JPEG file under a folder, in worker processes. A file that makes libjpeg exit or
// hang costs one worker, which Tymeac replaces, and the other files go on.

#include "picture.h"
#include "printable.h"

#include <err.h>
#include <fts.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <tymeac.h>

// Requests in flight: enough to keep the workers busy, however many files there are.
enum { WINDOW = 64 };

struct pending {
    char *path;
    tymeac_request *request;
};

// The handler, which runs in a worker process: a path in, a struct picture out.
static int decode(tymeac_job *job, void *user_data) {
    (void)user_data;
    struct picture picture;
    const char *problem = picture_decode((const char *)tymeac_job_input(job).data, &picture);
    if (problem)
        return tymeac_job_fail(job, problem);
    return tymeac_job_reply(job, &picture, sizeof picture);
}

static void check(tymeac_status status) {
    if (status != TYMEAC_OK)
        errx(1, "%s", tymeac_last_error());
}

static struct pending submit(const tymeac_function *function, const char *path) {
    struct pending file = {.path = strdup(path)};
    if (!file.path)
        err(1, "strdup");
    // The input is only bytes, so send the terminator too.
    check(tymeac_submit(function, path, strlen(path) + 1, NULL, &file.request));
    return file;
}

// Waits for a file's outcome and prints it. Returns whether the file was decoded.
static bool report(struct pending file) {
    tymeac_status status = tymeac_wait(file.request, -1);
    if (status == TYMEAC_OK) {
        struct picture picture;
        memcpy(&picture, tymeac_output(file.request).data, sizeof picture);
        printf("ok    %s: %ux%u, mean colour #%06x\n", printable(file.path), picture.width,
               picture.height, picture.mean_colour);
    } else {
        const char *error = tymeac_error(file.request); // A post-mortem follows its first line.
        printf("FAIL  %s: %s: %.*s\n", printable(file.path), tymeac_status_name(status),
               (int)strcspn(error, "\n"), error);
    }
    tymeac_request_free(file.request);
    free(file.path);
    return status == TYMEAC_OK;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// The path of the tree's next JPEG file, without its "./", or NULL at the end.
static const char *next_jpeg(FTS *tree) {
    for (FTSENT *entry; (entry = fts_read(tree));) {
        const char *dot = strrchr(entry->fts_name, '.');
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
            warnx("skipping %s: %s", printable(entry->fts_path), strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
            continue;
        else if (dot && (strcasecmp(dot, ".jpg") == 0 || strcasecmp(dot, ".jpeg") == 0))
            return entry->fts_path + 2;
    }
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3)
        errx(2, "usage: decode FOLDER [RUN_TIMEOUT]");
    setlocale(LC_CTYPE, "C.UTF-8");
    setlinebuf(stdout); // Whole lines, so that libjpeg's messages fall between them.
    FTS *tree = NULL;
    if (chdir(argv[1]) == 0)
        tree = fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    if (!tree)
        err(1, "cannot open the folder %s", printable(argv[1]));

    double start = now();
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    check(tymeac_add_queue(scheduler, "decode", TYMEAC_PROCESS, decode, NULL));
    check(tymeac_set(scheduler, "decode", "run_timeout", argc > 2 ? argv[2] : "10s"));
    check(tymeac_start(scheduler));
    const tymeac_function *function = tymeac_lookup(scheduler, "decode");

    struct pending window[WINDOW];
    size_t files = 0, reported = 0, decoded = 0;
    for (const char *path; (path = next_jpeg(tree));) {
        window[files++ % WINDOW] = submit(function, path);
        if (files - reported == WINDOW)
            decoded += report(window[reported++ % WINDOW]);
    }
    while (reported < files)
        decoded += report(window[reported++ % WINDOW]);
    tymeac_free(scheduler);
    fts_close(tree);
    double seconds = now() - start;

    if (files == 0)
        errx(1, "no .jpg or .jpeg files under %s", printable(argv[1]));
    printf("%zu decoded and %zu failed in %.2f s: %.0f files/s\n", decoded, files - decoded,
           seconds, files / seconds);
    return 0;
}
