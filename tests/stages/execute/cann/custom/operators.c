// libcust_opapi: a user's package of operators.
#include "../stand_in.h"
#include "aclnn_probes.h"
#include "aclnn_scale_shift.h"

int descriptors_alive(void);

static int scale_shift(aclOpExecutor *e) {
    aclTensor *x = e->tensors, *shift = x + 1, *out = x + 2;
    float *scaled = e->workspace;
    for (int64_t i = 0; i < count(x); i++) scaled[i] = e->values[0] * get(x, i);
    for (int64_t i = 0; i < count(out); i++) put(out, i, scaled[i] + (shift->data ? get(shift, i % count(shift)) : 0));
    return 0;
}

aclnnStatus aclnnScaleShiftGetWorkspaceSize(const aclTensor *x, const aclTensor *shift, double scale,
                                            const aclTensor *out, PLANNED) {
    if (!x || !out) return refuse(NULL_ARGUMENT, "EZ1001: x and out are required");
    if (x->dtype == FLOAT64) return refuse(BAD_ARGUMENT, "EZ1001: x is not implemented for DT_DOUBLE");
    return plan((aclOpExecutor){scale_shift, {*x, OPTIONAL(shift), *out}, {scale}, count(x) * sizeof(float)}, size, executor);
}
SECOND_PHASE(aclnnScaleShift)

static int echo(aclOpExecutor *e) {
    for (int64_t i = 0; i < count(e->tensors); i++) put(e->tensors, i, e->values[i]);
    return 0;
}

aclnnStatus aclnnEchoGetWorkspaceSize(const aclTensor *self, const aclTensorList *others, const aclScalar *alpha,
                                      const aclScalarList *betas, const aclIntArray *dims, const aclFloatArray *scales,
                                      const aclBoolArray *mask, const char *mode, const bool keep, int8_t cube,
                                      int axis, int32_t groups, int64_t seed, uint32_t flags, uint64_t offset,
                                      float eps, double p, aclDataType dtype, aclTensor *out, PLANNED) {
    aclOpExecutor planned = {echo, {*out}};
    double *next = planned.values;
#define EACH(list) for (uint64_t i = 0; list && i < list->count; i++)
#define SCALAR(scalar) *next++ = scalar->dtype, *next++ = load(scalar->dtype, scalar->bytes, 0)
    *next++ = self->dtype, *next++ = self->format, *next++ = self->offset;
    for (int i = 0; i < self->storage_rank; i++) *next++ = self->storage[i];
    EACH(others) *next++ = others->items[i] ? get(others->items[i], 0) : -1;
    if (alpha) SCALAR(alpha);
    EACH(betas) SCALAR(betas->items[i]);
    EACH(dims) *next++ = dims->items[i];
    EACH(scales) *next++ = scales->items[i];
    EACH(mask) *next++ = mask->items[i];
    while (mode && *mode) *next++ = *mode++;
    double rest[] = {keep, cube, axis, groups, seed, flags, offset, eps, p, dtype, descriptors_alive()};
    memcpy(next, rest, sizeof rest);
    return plan(planned, size, executor);
}
SECOND_PHASE(aclnnEcho)

static int inplace_double(aclOpExecutor *e) {
    if (e->values[0]) return AI_CORE_FAULT;
    for (int64_t i = 0; i < count(e->tensors); i++) {
        for (int out = 1; e->tensors[out].data; out++) put(e->tensors + out, i, out * get(e->tensors, i));
        put(e->tensors, i, 2 * get(e->tensors, i));
    }
    return 0;
}

aclnnStatus aclnnInplaceDoubleGetWorkspaceSize(aclTensor *self, bool fault, aclTensorList *outs, PLANNED) {
    aclOpExecutor planned = {inplace_double, {*self}, {fault}};
    EACH(outs) planned.tensors[i + 1] = *outs->items[i];
    return plan(planned, size, executor);
}
SECOND_PHASE(aclnnInplaceDouble)
