// msPTI's interface, and the calls by which a workload plays the part of CANN and the device.
#include <stddef.h>
#include <stdint.h>

enum { MARKER = 1, KERNEL, API, HCCL, MEMORY, MEMSET, MEMCPY, EXTERNAL, COMMUNICATION, ACL_API,
       NODE_API, RUNTIME_API, KINDS };

#define RECORD struct __attribute__((packed, aligned(8)))
typedef const char *text;
typedef uint32_t u32;
typedef uint64_t u64;

typedef RECORD { u32 kind, flag, source; u64 at, id; u32 owner, lane; text name, domain; } Marker;
typedef RECORD { u32 kind; u64 start, end; u32 device, stream; u64 link; text type, name; } Kernel;
typedef RECORD { u32 kind; u64 start, end; u32 pid, tid; u64 link; text name; } Api;
typedef RECORD { u32 kind; u64 start, end; u32 device, stream; double speed; text name, group; } Hccl;
typedef RECORD {
    u32 kind, operation, memory_kind; u64 link, start, end, address, bytes; u32 pid, device, stream;
} Memory;
typedef RECORD {
    u32 kind, value; u64 bytes, start, end; u32 device, stream; u64 link; uint8_t is_async;
} Transfer;
typedef RECORD { u32 kind, external_kind; u64 id, link; } External;
typedef RECORD {
    u32 kind, type; u64 count; u32 device, stream; u64 start, end; text algorithm, name, group; u64 link;
} Communication;

typedef struct { u32 site; text function; u64 uninitialised[7]; } CallbackData;
typedef void (*Callback)(void *, u32 domain, u32 id, const CallbackData *);
typedef void (*Request)(uint8_t **, size_t *, size_t *);
typedef void (*Complete)(uint8_t *, size_t, size_t);

u32 msptiSubscribe(void **handle, Callback, void *);
u32 msptiEnableDomain(u32 enable, void *handle, u32 domain);
u32 msptiActivityRegisterCallbacks(Request, Complete);
u32 msptiActivityEnable(u32 kind);
u32 msptiActivityFlushAll(u32 flag);
u32 msptiActivityFlushPeriod(u32 milliseconds);
u32 msptiActivityGetNextRecord(uint8_t *buffer, size_t valid, void **record);
u32 msptiActivityPushExternalCorrelationId(u32 kind, u64 id);
u32 msptiActivityPopExternalCorrelationId(u32 kind, u64 *id);

void cann_set_device(void);
void cann_call(u32 domain, u32 id, u32 site, text function);
// The copy of a string that msPTI keeps, and that records point to.
text cann_text(text);
void cann_report(const void *record);
void cann_report_from_device(const void *record);
void cann_new_correlation(u64 link);
int cann_is_enabled(u32 kind);
int cann_is_domain_enabled(text name);
// Takes the recording lock for good, as a thread does that a signal interrupts inside msPTI.
void cann_seize(void);
