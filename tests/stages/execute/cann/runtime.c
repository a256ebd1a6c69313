// libascendcl: cards, memory, streams and events. Launches wait until something synchronises, as on a device.
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "stand_in.h"

enum { NO_CONTEXT = 107002, BAD_PARAMETER = 107000, OUT_OF_MEMORY = 207001 };
static const size_t MEMORY = 1ul << 30;

static _Thread_local int card = -1;  // as in ACL, each thread has its own current card
static int fault;
static aclOpExecutor *first, **last = &first;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *recent;

static const char *setting(const char *name, const char *otherwise) { return getenv(name) ?: otherwise; }

int refuse(int status, const char *message) { return recent = message, status; }

const char *aclGetRecentErrMsg(void) {
    const char *message = recent;
    recent = NULL;
    return message;
}

static void append(const char *path, const char *line) {
    FILE *file = fopen(path, "a");
    if (file) fprintf(file, "%s %d\n", line, card), fclose(file);
}

// Also for the stand-ins in Python: note a launch, and say whether the card will carry it out.
bool launched(const char *name) {
    char path[4096];
    if (!getenv("STAND_IN_STATE")) return !fault;
    snprintf(path, sizeof path, "%s/launches", getenv("STAND_IN_STATE"));
    append(path, name);
    snprintf(path, sizeof path, "%s/sick-%d", getenv("STAND_IN_STATE"), card);
    return !fault && access(path, F_OK);
}

// From here on every synchronisation fails.
void break_device(const char *why) {
    char path[4096];
    fault = AI_CORE_FAULT;
    if (!getenv("ASCEND_PROCESS_LOG_PATH")) return;
    snprintf(path, sizeof path, "%s/device-%d_20260101.log", getenv("ASCEND_PROCESS_LOG_PATH"), getpid());
    append(path, why);
}

int enqueue(const char *name, void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    if (!stream || *(int *)stream != card) return refuse(BAD_PARAMETER, "the stream is not this card's");
    if (size < executor->workspace_size || (size && !workspace)) return refuse(BAD_ARGUMENT, "too little workspace");
    if (!launched(name)) return free(executor), 0;
    executor->workspace = workspace;
    pthread_mutex_lock(&lock);
    *last = executor, last = &executor->next;
    pthread_mutex_unlock(&lock);
    return 0;
}

static void catch_up(void) {
    pthread_mutex_lock(&lock);
    for (aclOpExecutor *executor; (executor = first); free(executor)) {
        if (!fault && executor->run(executor)) break_device("[ERROR] an operator failed on the AI Core of card");
        first = executor->next;
    }
    last = &first;
    pthread_mutex_unlock(&lock);
}

int aclrtSynchronizeDevice(void) { return catch_up(), fault ? refuse(fault, "EZ9999: the AI Core failed") : 0; }
int aclrtSynchronizeStream(void *stream) { return aclrtSynchronizeDevice(); }
int aclrtSynchronizeStreamWithTimeout(void *stream, int timeout) { return aclrtSynchronizeDevice(); }
int aclrtSynchronizeEvent(void *event) { return aclrtSynchronizeDevice(); }

const char *aclrtGetSocName(void) { return setting("STAND_IN_SOC", "Ascend910B4"); }
int aclrtGetDeviceCount(uint32_t *cards) { return *cards = atoi(setting("STAND_IN_CARDS", "1")), 0; }
int aclrtSetDevice(int index) { return card = index, 0; }
int aclrtGetDevice(int *index) { return card < 0 ? NO_CONTEXT : (*index = card, 0); }
int aclrtGetCurrentContext(void **context) { return *context = &card, 0; }
int aclrtGetSysParamOpt(int option, int64_t *value) { return *value = 0; }

int aclrtGetMemInfo(int kind, size_t *available, size_t *total) { return *available = *total = MEMORY, 0; }
int aclrtMallocHost(void **memory, size_t size) { return posix_memalign(memory, 512, size) ? OUT_OF_MEMORY : 0; }
int aclrtMalloc(void **memory, size_t size, int policy) {
    return size > MEMORY ? OUT_OF_MEMORY : aclrtMallocHost(memory, size);
}
int aclrtMallocAlign32(void **memory, size_t size, int policy) { return aclrtMalloc(memory, size, policy); }
int aclrtFree(void *memory) { return free(memory), 0; }
int aclrtFreeHost(void *memory) { return free(memory), 0; }
int aclrtMemset(void *memory, size_t room, int value, size_t size) { return memset(memory, value, size), 0; }

// This copy waits for no stream.
int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind) {
    return size > room ? BAD_PARAMETER : (memmove(to, from, size), 0);
}
int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size, int kind, void *stream) {
    return catch_up(), aclrtMemcpy(to, room, from, size, kind);
}

int aclrtCreateStream(int **stream) { return *stream = malloc(sizeof card), **stream = card, 0; }
int aclrtCreateStreamWithConfig(int **stream, uint32_t priority, uint32_t flags) { return aclrtCreateStream(stream); }

// An event is the millisecond at which its stream reached it.
int aclrtCreateEventWithFlag(double **event, uint32_t flags) { return *event = calloc(1, sizeof(double)), 0; }
int aclrtCreateEventExWithFlag(double **event, uint32_t flags) { return aclrtCreateEventWithFlag(event, flags); }
int aclrtQueryEventStatus(double *event, int *reached) { return *reached = 1, 0; }
int aclrtEventElapsedTime(float *elapsed, double *start, double *end) { return *elapsed = *end - *start, 0; }
int aclrtRecordEvent(double *event, void *stream) {
    struct timespec now;
    catch_up();
    clock_gettime(CLOCK_MONOTONIC, &now);
    return *event = 1e3 * now.tv_sec + 1e-6 * now.tv_nsec, 0;
}

// With compiling at run time off, torch_npu calls aclnn. What is not here must fail, or it would give stale memory.
size_t aclGetCompileoptSize(int option) { return sizeof "disable"; }
int aclGetCompileopt(int option, char *value, size_t room) { return strcpy(value, "disable"), 0; }
int aclopCompileAndExecute(const char *name) { return refuse(500001, "the stand-in lacks this operator"); }
