// Burns time in each kind of place that a profiler has to name.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 40000000
#define SPIN(rounds) for (volatile long round = 0; round < (rounds); round++)

void library_entry(long rounds);

static void in_thread(void) { SPIN(ROUNDS); }
static void in_fork(void) { SPIN(ROUNDS); }
static void after_exec(void) { SPIN(ROUNDS); }

static void recurse(int depth) {
    if (depth > 0) recurse(depth - 1);
    else SPIN(ROUNDS);
}

static void *sender(void *unused) {
    prctl(PR_SET_NAME, "emb send 0");
    in_thread();
    return unused;
}

__attribute__((section("pattern"))) static void pattern_of_generated(void) { SPIN(ROUNDS); }
extern char __start_pattern[], __stop_pattern[];

// Runs a copy of a function in anonymous memory, and lists it as a JIT runtime would.
static void run_generated(void) {
    size_t size = __stop_pattern - __start_pattern;
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *code = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_pattern, size);
    __builtin___clear_cache(code, code + size);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx py::step:train.py\n", (unsigned long)code, size);
    fclose(map);
    fprintf(stderr, "map: %s\n", path);
    ((void (*)(void))code)();
}

int main(int count, char **arguments) {
    if (count == 1) {
        after_exec();
        return 0;
    }
    if (fork() == 0) {
        in_fork();
        execl(arguments[1], arguments[1], NULL);
        _exit(1);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, sender, NULL);
    recurse(3);
    library_entry(ROUNDS);
    run_generated();
    pthread_join(thread, NULL);
    wait(NULL);
    return 0;
}
