// A stand-in for CANN, on host memory, under the real torch_npu. It is no simulator: it has CANN's interface and traps.
//
// STAND_IN_SOC names the chip and STAND_IN_CARDS counts the cards. In the folder STAND_IN_STATE, each launch adds a line
// to `launches`, and a file `sick-N` makes card N drop its launches without a word.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FLOAT32, FLOAT16, INT8, INT32, UINT8, INT16 = 6, INT64 = 9, FLOAT64 = 11, BOOL, BFLOAT16 = 27, INT4 = 29 };
enum { FRACTAL_NZ = 29, RANK = 8 };
enum { NULL_ARGUMENT = 161001, BAD_ARGUMENT = 161002, AI_CORE_FAULT = 507015 };

typedef int aclnnStatus, aclDataType;
typedef struct {
    int64_t rank, shape[RANK], strides[RANK], offset, storage_rank, storage[RANK];
    int dtype, format;
    char *data;
} aclTensor;
typedef struct { int dtype; char bytes[16]; } aclScalar;
typedef struct { uint64_t count; int64_t items[]; } aclIntArray;
typedef struct { uint64_t count; float items[]; } aclFloatArray;
typedef struct { uint64_t count; bool items[]; } aclBoolArray;
typedef struct { uint64_t count; aclTensor *items[]; } aclTensorList;
typedef struct { uint64_t count; aclScalar *items[]; } aclScalarList;

// What the first phase of an operator keeps for the second. An absent tensor has no data.
typedef struct aclOpExecutor {
    int (*run)(struct aclOpExecutor *);
    aclTensor tensors[8];
    double values[128];
    uint64_t workspace_size;
    void *workspace;
    struct aclOpExecutor *next;
} aclOpExecutor;

// runtime.c
int refuse(int status, const char *message);
int enqueue(const char *name, void *workspace, uint64_t size, aclOpExecutor *executor, void *stream);

// descriptors.c
int plan(aclOpExecutor planned, uint64_t *size, aclOpExecutor **executor);
int64_t count(const aclTensor *tensor);
double load(int dtype, const void *data, int64_t place);
double get(const aclTensor *tensor, int64_t flat);
void put(const aclTensor *tensor, int64_t flat, double value);

#define OPTIONAL(tensor) (tensor ? *tensor : (aclTensor){0})
#define PLANNED uint64_t *size, aclOpExecutor **executor
#define SECOND_PHASE(name)                                                                 \
    aclnnStatus name(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) { \
        return enqueue(#name, workspace, size, executor, stream);                          \
    }
