// A program that uses the stand-in device as its argument says: commands, separated by `;` or
// newlines, of words separated by spaces. It exits with 90 if the process is not as it should be.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cann.h"

#define EXPECT(condition) \
    do { if (!(condition)) { fprintf(stderr, "workload: not %s\n", #condition); _exit(90); } } while (0)

static char *program, *words[16];
static u32 device;
static const u64 EPOCH = 1700000000000000000;

static void run(char *script);
static int is(text command) { return !strcmp(words[0], command); }
static u64 number(int index) { return strtoull(words[index], NULL, 0); }

static text string(int index) {
    text word = words[index];
    return cann_text(!strcmp(word, "NULL") ? NULL : !strcmp(word, "EMPTY") ? "" : word);
}

// Kernels in the manner of a model, each after its launch, at a million records a second or less.
static void burst(u64 count, u64 distinct) {
    static u64 launched;
    text type = cann_text("KERNEL_AIVEC"), *names = calloc(distinct, sizeof(text));
    for (u64 index = 0; index < distinct; index++) {
        char name[64];
        sprintf(name, "aclnnInplaceCopy_TensorMoveAiCore_TensorMove%lu", index);
        names[index] = cann_text(name);
    }
    for (u64 index = 0; index < count; index++) {
        u64 link = ++launched, at = EPOCH + link * 10000;
        cann_report(&(Api){API, at, at + 2000, 7, 7, link, names[index % distinct]});
        cann_report(&(Kernel){KERNEL, at + 3000, at + 9000, device, 2, link, type, names[index % distinct]});
        if (index % 500 == 499) usleep(1000);
    }
}

// The least that a client can do, and one that knows nothing of the hazards at exit.
static void lend(uint8_t **buffer, size_t *size, size_t *most) { *buffer = malloc(*size = 2 << 20), *most = 0; }
static void ignore(void *user, u32 domain, u32 id, const CallbackData *data) {}
static void flush(void) { msptiActivityFlushAll(1); }
static int reads_names;

static void walk(uint8_t *buffer, size_t size, size_t valid) {
    for (Kernel *record; !msptiActivityGetNextRecord(buffer, valid, (void **)&record);)
        if (reads_names && record->kind == KERNEL) puts(record->name);
    free(buffer);
}

static void print_usage(void) {
    struct timespec cpu;
    char line[256];
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    printf("cpu_ns %ld\n", cpu.tv_sec * 1000000000 + cpu.tv_nsec);
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) printf("peak_kib %ld\n", atol(line + 6));
}

static int use_device(void) {
    u64 id;
    if (is("device")) device = number(1), cann_set_device();
    else if (is("kernel"))  // name type start end stream link
        cann_report_from_device(&(Kernel){KERNEL, number(3), number(4), device, number(5), number(6), string(2), string(1)});
    else if (is("api")) {  // kind name start end thread link
        cann_new_correlation(number(6));
        cann_report(&(Api){number(1), number(3), number(4), getpid(), number(5), number(6), string(2)});
    } else if (is("collective"))  // name group start end type count link algorithm
        cann_report_from_device(&(Communication){COMMUNICATION, number(5), number(6), device, 9, number(3), number(4), string(8), string(1), string(2), number(7)});
    else if (is("hccl"))  // name group start end speed
        cann_report_from_device(&(Hccl){HCCL, number(3), number(4), device, 9, atof(words[5]), string(1), string(2)});
    else if (is("memory"))  // operation start end address bytes link
        cann_report(&(Memory){MEMORY, number(1), 1, number(6), number(2), number(3), number(4), number(5), getpid(), device, ~0u});
    else if (is("memset") || is("memcpy"))  // value-or-direction start end bytes link async
        cann_report(&(Transfer){is("memset") ? MEMSET : MEMCPY, number(1), number(4), number(2), number(3), device, 3, number(5), number(6)});
    else if (is("mark")) {  // flag id time name domain
        if (cann_is_domain_enabled(words[5]))
            cann_report(&(Marker){MARKER, number(1), 0, number(3), number(2), getpid(), 7, string(4), string(5)});
    } else if (is("device-mark"))  // flag id time
        cann_report_from_device(&(Marker){MARKER, number(1), 1, number(3), number(2), device, 4, "", ""});
    else if (is("enter") || is("leave")) cann_call(number(1), number(2), is("leave"), words[3]);
    else if (is("push")) msptiActivityPushExternalCorrelationId(number(1), number(2));
    else if (is("pop")) EXPECT(!msptiActivityPopExternalCorrelationId(number(1), &id));
    else if (is("unknown-kind")) cann_report(&(u64){77});
    else if (is("burst")) burst(number(1), number(2));
    else if (is("calls"))
        for (u64 index = 0, count = number(1); index < 2 * count; index++) {
            cann_call(1, 10, index % 2, "aclrtLaunchKernelWithConfig");
            if (index % 1000 == 999) usleep(1000);
        }
    else if (is("until-enabled")) while (!cann_is_enabled(number(1))) usleep(1000);
    else if (is("until-disabled")) while (cann_is_enabled(number(1))) usleep(1000);
    else if (is("is-disabled")) EXPECT(!cann_is_enabled(number(1)));
    else if (is("is-muted")) EXPECT(!cann_is_domain_enabled(words[1]));
    else if (is("seize")) cann_seize();
    else if (is("flush")) flush();
    else if (is("flush-at-exit")) reads_names = 1, atexit(flush);
    else if (is("enable")) printf("%u\n", msptiActivityEnable(number(1)));
    else if (is("client")) {
        void *handle;
        EXPECT(!msptiSubscribe(&handle, ignore, NULL) && !msptiActivityRegisterCallbacks(lend, walk));
        EXPECT(!msptiActivityEnable(KERNEL) && !msptiActivityEnable(API));
        msptiEnableDomain(1, handle, 1);
    } else return 0;
    return 1;
}

static void *run_in_thread(void *script) { return run(script), NULL; }

// `rest` is the command's text after its first word.
static void act(char *rest) {
    int status;
    sigset_t set;
    sigemptyset(&set);
    if (is("say")) puts(rest), fflush(stdout);
    else if (is("await")) while (access(words[1], F_OK)) usleep(1000);
    else if (is("sleep")) usleep(number(1) * 1000);
    else if (is("exit")) exit(number(1));
    else if (is("_exit")) _exit(number(1));
    else if (is("exec")) {  // with commas for semicolons
        for (char *comma; (comma = strchr(rest, ','));) *comma = ';';
        EXPECT(!execl(program, program, rest, NULL));
    } else if (is("fork")) {
        pid_t child = fork();
        if (!child) alarm(number(1)), run(strchr(rest, ' ') ?: strdup("")), exit(0);
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    } else if (is("thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, run_in_thread, rest);
        pthread_join(thread, NULL);
    } else if (is("block") || is("sigwait")) {
        sigaddset(&set, number(1));
        if (is("block")) pthread_sigmask(SIG_BLOCK, &set, NULL);
        else sigwait(&set, &status);
    } else if (is("raise")) kill(getpid(), number(1));
    else if (is("is-ignored")) EXPECT(signal(number(1), SIG_IGN) == SIG_IGN);
    else if (is("not-pending")) EXPECT(!sigpending(&set) && !sigismember(&set, number(1)));
    else if (is("disk-size")) EXPECT(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){number(1), RLIM_INFINITY}));
    else if (is("take-descriptors")) {
        int own = open(words[1], O_WRONLY | O_CREAT, 0600);
        for (int file = 3; file < 64; file++) dup2(own, file);
    } else if (is("usage")) atexit(print_usage);
    else if (is("source")) {
        char *script = NULL;
        getdelim(&script, &(size_t){0}, 0, fopen(words[1], "r"));
        run(script);
    } else EXPECT(use_device());
}

static void run(char *script) {
    for (char *line; (line = strsep(&script, ";\n"));) {
        line += strspn(line, " ");
        if (!*line) continue;
        char *copy = strdup(line), *rest = strchrnul(line, ' ');
        for (int index = 0; index < 16; index++) words[index] = strsep(&copy, " ");
        act(rest + strspn(rest, " "));
    }
}

int main(int count, char **arguments) {
    EXPECT(errno == 0 && count == 2);
    program = arguments[0];
    // No test leaves a process behind, however it fails.
    alarm(120);
    run(arguments[1]);
}
