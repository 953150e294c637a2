// Loads the library at run time, and closes it while a job runs and after the scheduler is freed.

#define _GNU_SOURCE

#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tymeac.h>

#define LOADED(name) ((__typeof__(name) *)dlsym(library, #name))

static const char *path;
static void *library;
static struct { sem_t started, released; } * job_is;

static void load(void) { assert((library = dlopen(path, RTLD_NOW))); }
static void unload(void) { assert(dlclose(library) == 0); }

static int hold(tymeac_job *job, void *user_data) {
    (void)job, (void)user_data;
    sem_post(&job_is->started);
    return sem_wait(&job_is->released);
}

// The thread ends with the library closed, and with a last error of the library's to destroy.
static void *fail_and_unload(void *unused) {
    assert(LOADED(tymeac_start)(NULL) == TYMEAC_INVALID);
    unload();
    return unused;
}

static int count_entries(const char *folder) {
    DIR *directory = opendir(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static void use_and_unload(tymeac_isolation isolation) {
    load();
    tymeac_scheduler *scheduler = LOADED(tymeac_new)(NULL);
    tymeac_request *request;
    assert(LOADED(tymeac_add_queue)(scheduler, "work", isolation, hold, NULL) == TYMEAC_OK);
    assert(LOADED(tymeac_start)(scheduler) == TYMEAC_OK);
    const tymeac_function *work = LOADED(tymeac_lookup)(scheduler, "work");
    assert(LOADED(tymeac_submit)(work, NULL, 0, NULL, &request) == TYMEAC_OK);
    sem_wait(&job_is->started);
    unload();
    sem_post(&job_is->released);

    load();
    assert(LOADED(tymeac_wait)(request, -1) == TYMEAC_OK);
    LOADED(tymeac_request_free)(request);
    LOADED(tymeac_free)(scheduler);
    pthread_t thread;
    assert(pthread_create(&thread, NULL, fail_and_unload, NULL) == 0);
    pthread_join(thread, NULL);

    // A fork runs the handlers that the library has registered.
    int status;
    if (fork() == 0)
        _exit(0);
    assert(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv) {
    assert(argc == 3);
    alarm(60);
    path = argv[1];
    job_is = mmap(NULL, sizeof *job_is, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert(sem_init(&job_is->started, 1, 0) == 0 && sem_init(&job_is->released, 1, 0) == 0);
    int descriptors = count_entries("/proc/self/fd");
    for (int round = 0; round < 3; round++) {
        use_and_unload(strcmp(argv[2], "process") == 0 ? TYMEAC_PROCESS : TYMEAC_THREAD);
        assert(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
        assert(count_entries("/proc/self/fd") == descriptors);
        while (count_entries("/proc/self/task") > 1)
            usleep(200);
    }
}
