// libnnopbase: the objects that aclnn's arguments are made of, and access to their elements.
#include <stdatomic.h>

#include "stand_in.h"

static atomic_int alive;

int descriptors_alive(void) { return alive; }
static void *made(size_t size) { return alive++, calloc(1, size); }
static int destroyed(void *object) { return alive -= !!object, free(object), 0; }

aclTensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                           int format, const int64_t *storage, uint64_t storage_rank, void *data) {
    if (rank > RANK || storage_rank > RANK) return NULL;
    aclTensor *tensor = made(sizeof *tensor);
    *tensor = (aclTensor){rank, .offset = offset, storage_rank, .dtype = dtype, format, data};
    memcpy(tensor->shape, shape, rank * sizeof *shape);
    memcpy(tensor->strides, strides, rank * sizeof *shape);
    memcpy(tensor->storage, storage, storage_rank * sizeof *shape);
    return tensor;
}

aclScalar *aclCreateScalar(const void *value, int dtype) {
    static const char sizes[42] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1, [16] = 8, 16, [BFLOAT16] = 2};
    aclScalar *scalar = made(sizeof *scalar);
    scalar->dtype = dtype;
    memcpy(scalar->bytes, value, sizes[dtype]);
    return scalar;
}

#define CREATE(Kind)                                                        \
    acl##Kind *aclCreate##Kind(const void *items, uint64_t count) {         \
        acl##Kind *list = made(sizeof *list + count * sizeof *list->items); \
        list->count = count;                                                \
        memcpy(list->items, items, count * sizeof *list->items);            \
        return list;                                                        \
    }
#define DESTROY(Kind) \
    int aclDestroy##Kind(void *object) { return destroyed(object); }
#define DESTROY_WITH_MEMBERS(Kind)                                                      \
    int aclDestroy##Kind(acl##Kind *list) {                                             \
        for (uint64_t i = 0; list && i < list->count; i++) destroyed(list->items[i]);   \
        return destroyed(list);                                                         \
    }
CREATE(IntArray) CREATE(FloatArray) CREATE(BoolArray) CREATE(TensorList) CREATE(ScalarList)
DESTROY(Tensor) DESTROY(Scalar) DESTROY(IntArray) DESTROY(FloatArray) DESTROY(BoolArray)
DESTROY_WITH_MEMBERS(TensorList) DESTROY_WITH_MEMBERS(ScalarList)

int plan(aclOpExecutor planned, uint64_t *size, aclOpExecutor **executor) {
    *size = planned.workspace_size;
    *executor = memcpy(malloc(sizeof planned), &planned, sizeof planned);
    return 0;
}

int64_t count(const aclTensor *tensor) {
    int64_t product = 1;
    for (int axis = 0; axis < tensor->rank; axis++) product *= tensor->shape[axis];
    return product;
}

// Where an element lies in the storage, by its row-major number in the view.
static int64_t place(const aclTensor *tensor, int64_t flat) {
    int64_t at = tensor->offset;
    for (int axis = tensor->rank; axis--; flat /= tensor->shape[axis])
        at += flat % tensor->shape[axis] * tensor->strides[axis];
    if (tensor->format != FRACTAL_NZ) return at;
    const int64_t *blocked = tensor->storage + tensor->storage_rank - 4, width = blocked[3];
    int64_t columns = tensor->shape[tensor->rank - 1], rows = tensor->shape[tensor->rank - 2];
    int64_t matrix = at / columns / rows, i = at / columns % rows, j = at % columns;
    return ((matrix * blocked[0] + j / width) * blocked[1] * blocked[2] + i) * width + j % width;
}

typedef union { float value; uint32_t bits; } Single;

double load(int dtype, const void *data, int64_t at) {
    switch (dtype) {
        case FLOAT64: return ((double *)data)[at];
        case FLOAT32: return ((float *)data)[at];
        case FLOAT16: return ((_Float16 *)data)[at];
        case BFLOAT16: return (Single){.bits = (uint32_t)((uint16_t *)data)[at] << 16}.value;
        case INT64: return ((int64_t *)data)[at];
        case INT32: return ((int32_t *)data)[at];
        case INT16: return ((int16_t *)data)[at];
        case INT8: return ((int8_t *)data)[at];
        case INT4: return (int8_t)(((uint8_t *)data)[at / 2] << (at % 2 ? 0 : 4)) >> 4;
        case UINT8: case BOOL: return ((uint8_t *)data)[at];
    }
    abort();
}

double get(const aclTensor *tensor, int64_t flat) { return load(tensor->dtype, tensor->data, place(tensor, flat)); }

void put(const aclTensor *tensor, int64_t flat, double value) {
    int64_t at = place(tensor, flat);
    uint8_t *bytes = (uint8_t *)tensor->data;
    uint32_t bits = (Single){value}.bits, shift = at % 2 * 4;
    switch (tensor->dtype) {
        case FLOAT64: ((double *)bytes)[at] = value; return;
        case FLOAT32: ((float *)bytes)[at] = value; return;
        case FLOAT16: ((_Float16 *)bytes)[at] = value; return;
        case BFLOAT16: ((uint16_t *)bytes)[at] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16; return;
        case INT64: ((int64_t *)bytes)[at] = value; return;
        case INT32: ((int32_t *)bytes)[at] = value; return;
        case INT16: ((int16_t *)bytes)[at] = value; return;
        case INT4: bytes[at / 2] = (bytes[at / 2] & ~(15 << shift)) | ((int)value & 15) << shift; return;
        case INT8: case UINT8: case BOOL: bytes[at] = (int)value; return;
    }
    abort();
}
