// A stand-in for libmspti.so, with the habits of the real one that a client must survive.
//
// STAND_IN selects one more: "broken" aborts on loading, as without the rest of CANN; "old" lacks
// the kinds of 2026; "taken" has a subscriber already; "grown" has longer records; "slow" lingers
// in each flush; "hoarding" keeps its buffers until the client unsubscribes.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "cann.h"

enum { INVALID = 1, SUBSCRIBED = 2, END = 3, EMPTY = 5, NO_PRELOAD = 6, INTERNAL = 999 };
enum { CACHE_BYTES = 64 << 20, DEVICE_SLOTS = 1 << 16, MOST_BUFFERS = 4096 };
// The device keeps its last records until a kind is disabled, and even that misses the newest.
enum { HELD_BACK = 2, DEVICE_LAG_NS = 20000000 };

typedef struct { uint8_t *bytes; size_t size, valid; } Buffer;

static const size_t SIZES[KINDS] = {
    0, sizeof(Marker), sizeof(Kernel), sizeof(Api), sizeof(Hccl), sizeof(Memory), sizeof(Transfer),
    sizeof(Transfer), sizeof(External), sizeof(Communication), sizeof(Api), sizeof(Api), sizeof(Api),
};

static text mode;
static int is_preloaded, is_hoarding;
static size_t growth;
static atomic_int subscribed, has_device, is_ending, enabled[KINDS];
static _Atomic u64 callback_ids[3];
static Callback callback;
static Request request;
static Complete complete;

static pthread_mutex_t recording = PTHREAD_MUTEX_INITIALIZER;
static Buffer current;
static int has_current;
static struct { Buffer buffer; pthread_t thread; } full[MOST_BUFFERS];
static size_t first_full, full_count;

static pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
static struct { u64 due; Communication record; } pending[DEVICE_SLOTS];
static size_t sent, taken;
static pthread_t reader;
static atomic_int is_reading;

static char *cache, *cache_end;
static text muted[16];
static int muted_count;
static u64 external_ids[5][16];
static int external_depth[5];

static int is(text wanted) { return !strcmp(mode, wanted); }

static u64 now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

__attribute__((constructor)) static void load(void) {
    mode = strdup(getenv("STAND_IN") ?: "");
    if (is("broken")) {
        puts("libascend_hal.so: cannot open shared object file");
        fflush(stdout);
        abort();
    }
    is_preloaded = strstr(getenv("LD_PRELOAD") ?: "", "libmspti.so") != NULL;
    growth = is("grown") ? 16 : 0;
    is_hoarding = is("hoarding");
}

// Like the destructor of a C++ object that is made on first use, and so runs before the exit
// handlers that a client registered at its start. In a forked child it never returns.
static void destroy(void) {
    is_ending = 1;
    while (is_reading) usleep(1000);
    mprotect(cache, CACHE_BYTES, PROT_NONE);
}

text cann_text(text string) {
    if (!string) return NULL;
    if (!cache) {
        cache = cache_end = mmap(NULL, CACHE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        atexit(destroy);
    }
    text copy = cache_end;
    cache_end = stpcpy(cache_end, string) + 1;
    return copy;
}

static void *deliver(void *buffer) {
    Buffer *it = buffer;
    complete(it->bytes, it->size, it->valid);
    return NULL;
}

static void finish_full_buffers(size_t until) {
    for (; first_full < until; first_full++) {
        if (is_hoarding) deliver(&full[first_full % MOST_BUFFERS].buffer);
        else pthread_join(full[first_full % MOST_BUFFERS].thread, NULL);
    }
}

void cann_report(const void *record) {
    u32 kind = *(const u32 *)record;
    if (kind < KINDS && !enabled[kind]) return;
    size_t size = kind < KINDS ? SIZES[kind] : sizeof(u64);
    pthread_mutex_lock(&recording);
    if (has_current && current.valid >= 0.8 * current.size) {
        if (full_count - first_full == MOST_BUFFERS) finish_full_buffers(first_full + 1);
        __auto_type slot = &full[full_count++ % MOST_BUFFERS];
        slot->buffer = current;
        if (!is_hoarding) pthread_create(&slot->thread, NULL, deliver, &slot->buffer);
        has_current = 0;
    }
    if (!has_current) {
        size_t most_records = 1;
        current = (Buffer){0};
        request(&current.bytes, &current.size, &most_records);
        if (current.bytes && (current.size < 2 << 20 || (size_t)current.bytes % 8 || most_records)) abort();
        // Without a buffer, records are dropped and nobody is told.
        has_current = current.bytes != NULL;
    }
    if (has_current) {
        memcpy(current.bytes + current.valid, record, size);
        memset(current.bytes + current.valid + size, 0xEE, growth);
        current.valid += size + growth;
    }
    pthread_mutex_unlock(&recording);
}

static void read_device(size_t held_back) {
    pthread_mutex_lock(&device);
    for (u64 time = now(); taken + held_back < sent && pending[taken % DEVICE_SLOTS].due <= time; taken++)
        cann_report(&pending[taken % DEVICE_SLOTS].record);
    pthread_mutex_unlock(&device);
}

static void *keep_reading(void *unused) {
    while (subscribed && !is_ending) {
        read_device(HELD_BACK);
        usleep(2000);
    }
    is_reading = 0;
    return unused;
}

void cann_report_from_device(const void *record) {
    u32 kind = *(const u32 *)record;
    if (!has_device || !enabled[kind]) return;
    pthread_mutex_lock(&device);
    if (sent - taken == DEVICE_SLOTS) abort();
    pending[sent % DEVICE_SLOTS].due = now() + DEVICE_LAG_NS;
    memcpy(&pending[sent++ % DEVICE_SLOTS].record, record, SIZES[kind]);
    pthread_mutex_unlock(&device);
}

void cann_call(u32 domain, u32 id, u32 site, text function) {
    if (!subscribed || !callback || !(callback_ids[domain] >> id & 1)) return;
    CallbackData data;
    memset(&data, 0xDB, sizeof data);
    data.site = site;
    data.function = function;
    callback(NULL, domain, id, &data);
}

void cann_set_device(void) {
    cann_call(1, 1, 0, "aclrtSetDevice");
    has_device = subscribed;
    cann_call(1, 1, 1, "aclrtSetDevice");
}

void cann_new_correlation(u64 link) {
    for (u32 kind = 0; kind < 5; kind++)
        if (external_depth[kind])
            cann_report(&(External){EXTERNAL, kind, external_ids[kind][external_depth[kind] - 1], link});
}

int cann_is_enabled(u32 kind) { return enabled[kind]; }

int cann_is_domain_enabled(text name) {
    for (int index = 0; index < muted_count; index++)
        if (!strcmp(muted[index], name)) return 0;
    return 1;
}

void cann_seize(void) { pthread_mutex_lock(&recording); }

u32 msptiSubscribe(void **handle, Callback function, void *unused) {
    // `mode` is null, and this crashes, if the client's constructor runs before ours.
    if (is("taken") || subscribed) return SUBSCRIBED;
    *handle = &callback;
    callback = function;
    subscribed = is_reading = 1;
    return pthread_create(&reader, NULL, keep_reading, NULL) ? INTERNAL : 0;
}

u32 msptiUnsubscribe(void *handle) {
    if (handle != &callback) return INVALID;
    subscribed = 0;
    return pthread_join(reader, NULL) ? INTERNAL : 0;
}

static u32 enable_callbacks(u32 enable, void *handle, u32 domain, u64 ids) {
    if (!is_preloaded) return NO_PRELOAD;
    if (handle != &callback || domain < 1 || domain > 2) return INVALID;
    callback_ids[domain] = enable ? callback_ids[domain] | ids : callback_ids[domain] & ~ids;
    return 0;
}

u32 msptiEnableCallback(u32 enable, void *handle, u32 domain, u32 id) {
    return enable_callbacks(enable, handle, domain, 1ull << id);
}

u32 msptiEnableDomain(u32 enable, void *handle, u32 domain) {
    return enable_callbacks(enable, handle, domain, ~0ull);
}

u32 msptiActivityRegisterCallbacks(Request on_request, Complete on_complete) {
    request = on_request;
    complete = on_complete;
    return request && complete ? 0 : INVALID;
}

u32 msptiActivityEnable(u32 kind) {
    if (kind < 1 || kind >= (is("old") ? ACL_API : KINDS)) return INVALID;
    if (kind >= HCCL && kind <= MEMCPY && !is_preloaded) return NO_PRELOAD;
    enabled[kind] = 1;
    return 0;
}

u32 msptiActivityDisable(u32 kind) {
    if (kind < 1 || kind >= KINDS) return INVALID;
    if (kind == MARKER || kind == KERNEL || kind == HCCL || kind == COMMUNICATION) read_device(0);
    enabled[kind] = 0;
    return 0;
}

u32 msptiActivityDisableMarkerDomain(text name) {
    muted[muted_count++] = strdup(name);
    return 0;
}

u32 msptiActivityGetNextRecord(uint8_t *buffer, size_t valid, void **record) {
    static __thread size_t cursor;
    if (cursor >= valid) return cursor = 0, END;
    u32 kind = *(u32 *)(buffer + cursor);
    if (kind >= KINDS) return INTERNAL;
    *record = buffer + cursor;
    cursor += SIZES[kind] + growth;
    return 0;
}

u32 msptiActivityFlushAll(u32 unused) {
    if (is_hoarding && subscribed) return 0;
    pthread_mutex_lock(&recording);
    if (is("slow")) usleep(20000);
    finish_full_buffers(full_count);
    if (has_current) deliver(&current);
    has_current = 0;
    pthread_mutex_unlock(&recording);
    return 0;
}

// It concerns full buffers only, and those are handed over at once anyway.
u32 msptiActivityFlushPeriod(u32 unused) { return 0; }

u32 msptiActivityPushExternalCorrelationId(u32 kind, u64 id) {
    external_ids[kind][external_depth[kind]++] = id;
    return 0;
}

u32 msptiActivityPopExternalCorrelationId(u32 kind, u64 *id) {
    if (!external_depth[kind]) return EMPTY;
    *id = external_ids[kind][--external_depth[kind]];
    return 0;
}
