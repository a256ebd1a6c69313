// libopapi: the few of CANN's operators that the tests reach, each computed from the arguments that it is given.
#include <math.h>

#include "stand_in.h"

const char *aclrtGetSocName(void);
static bool on_950(void) { return !strncmp(aclrtGetSocName(), "Ascend950", 9); }
static double number(const aclScalar *scalar) { return load(scalar->dtype, scalar->bytes, 0); }

// out = scale * a + alpha * b + shift, where an operand may also be a single element.
static int combine(aclOpExecutor *e) {
    aclTensor *out = e->tensors, *a = out + 1, *b = out + 2;
    for (int64_t i = 0; i < count(out); i++) {
        double sum = a->data ? e->values[0] * get(a, i % count(a)) : 0;
        if (b->data) sum += e->values[1] * get(b, i % count(b));
        put(out, i, e->values[2] ? sum + e->values[2] : sum);
    }
    return 0;
}

#define COMBINE(name, parameters, ...)                                                                   \
    aclnnStatus name##GetWorkspaceSize parameters { return plan((aclOpExecutor){combine, __VA_ARGS__}, size, executor); } \
    SECOND_PHASE(name)
COMBINE(aclnnAdd, (aclTensor *a, aclTensor *b, aclScalar *alpha, aclTensor *out, PLANNED), {*out, *a, *b}, {1, number(alpha)})
COMBINE(aclnnAdds, (aclTensor *a, aclScalar *b, aclScalar *alpha, aclTensor *out, PLANNED), {*out, *a}, {1, 0, number(b) * number(alpha)})
COMBINE(aclnnInplaceAdd, (aclTensor *a, aclTensor *b, aclScalar *alpha, PLANNED), {*a, *a, *b}, {1, number(alpha)})
COMBINE(aclnnInplaceAdds, (aclTensor *a, aclScalar *b, aclScalar *alpha, PLANNED), {*a, *a}, {1, 0, number(b) * number(alpha)})
COMBINE(aclnnMuls, (aclTensor *a, aclScalar *b, aclTensor *out, PLANNED), {*out, *a}, {number(b)})
COMBINE(aclnnInplaceCopy, (aclTensor *out, aclTensor *a, PLANNED), {*out, *a}, {1})
COMBINE(aclnnCast, (aclTensor *a, aclDataType dtype, aclTensor *out, PLANNED), {*out, *a}, {1})
COMBINE(aclnnInplaceZero, (aclTensor *out, PLANNED), {*out})

static int multiply(aclOpExecutor *e) {
    aclTensor *out = e->tensors, *a = out + 1, *b = out + 2;
    for (int64_t i = 0; i < count(out); i++) put(out, i, get(a, i % count(a)) * get(b, i % count(b)));
    return 0;
}

aclnnStatus aclnnMulGetWorkspaceSize(aclTensor *a, aclTensor *b, aclTensor *out, PLANNED) {
    return plan((aclOpExecutor){multiply, {*out, *a, *b}}, size, executor);
}
SECOND_PHASE(aclnnMul)

static int grouped_matmul_add(aclOpExecutor *e) {
    aclTensor *x = e->tensors, *weight = x + 1, *groups = x + 2, *y = x + 3;
    int64_t m = x->shape[1], n = weight->shape[1], start = 0;
    for (int64_t group = 0; group < count(groups); group++) {
        int64_t stop = get(groups, group) + (e->values[0] ? start : 0);
        if (stop > x->shape[0]) return AI_CORE_FAULT;
        for (int64_t cell = 0; cell < m * n; cell++) {
            float sum = 0;
            for (int64_t k = start; k < stop; k++) sum += get(x, k * m + cell / n) * get(weight, k * n + cell % n);
            put(y, group * m * n + cell, get(y, group * m * n + cell) + sum);
        }
        start = stop;
    }
    return 0;
}

aclnnStatus aclnnGroupedMatmulAddV2GetWorkspaceSize(aclTensor *x, aclTensor *weight, aclTensor *groups, aclTensor *y,
                                                    bool transpose_x, bool transpose_weight, int64_t group_type,
                                                    int64_t lists_sizes, PLANNED) {
    if (!transpose_x || transpose_weight || group_type != 2) return refuse(BAD_ARGUMENT, "EZ1001: only K is grouped");
    if (y->dtype != FLOAT32 || groups->dtype != INT64 || x->dtype != weight->dtype || (on_950() && y->rank != 3))
        return refuse(BAD_ARGUMENT, "EZ1001: wrong dtype or rank");
    return plan((aclOpExecutor){grouped_matmul_add, {*x, *weight, *groups, *y}, {lists_sizes}}, size, executor);
}
aclnnStatus aclnnGroupedMatmulAddGetWorkspaceSize(aclTensor *x, aclTensor *weight, aclTensor *groups, aclTensor *y,
                                                  bool transpose_x, bool transpose_weight, int64_t type, PLANNED) {
    return aclnnGroupedMatmulAddV2GetWorkspaceSize(x, weight, groups, y, transpose_x, transpose_weight, type, 0, size, executor);
}
SECOND_PHASE(aclnnGroupedMatmulAdd)
SECOND_PHASE(aclnnGroupedMatmulAddV2)

typedef struct { int64_t first, length; } Sequence;

// The tokens of one batch. Packed (TND) lengths are cumulative.
static Sequence sequence(aclTensor *tokens, aclTensor *lengths, bool packed, int64_t batch) {
    if (!packed) return (Sequence){batch * tokens->shape[1], lengths->data ? get(lengths, batch) : tokens->shape[1]};
    int64_t first = batch ? get(lengths, batch - 1) : 0;
    return (Sequence){first, get(lengths, batch) - first};
}

typedef struct { int64_t key; float score; } Scored;
static int by_key(const void *a, const void *b) { return ((Scored *)a)->key - ((Scored *)b)->key; }
static int by_score(const void *a, const void *b) {
    float gap = ((Scored *)b)->score - ((Scored *)a)->score;
    return gap ? (gap > 0) - (gap < 0) : by_key(a, b);
}

static int lightning_indexer(aclOpExecutor *e) {
    aclTensor *query = e->tensors, *key = query + 1, *weights = query + 2, *table = query + 5;
    aclTensor *indices = query + 6, *values = query + 7;
    bool packed_query = e->values[0], packed_key = e->values[1], causal = e->values[2] == 3;
    int64_t heads = query->shape[query->rank - 2], width = query->shape[query->rank - 1];
    int64_t top = indices->shape[indices->rank - 1], page = key->shape[1];
    for (int64_t i = 0; i < count(indices); i++) put(indices, i, -1);
    for (int64_t i = 0; i < count(values); i++) put(values, i, -INFINITY);
    for (int64_t batch = 0; batch < (packed_query ? count(query + 3) : query->shape[0]); batch++) {
        Sequence rows = sequence(query, query + 3, packed_query, batch), keys = sequence(key, query + 4, packed_key, batch);
        Scored *scored = malloc(keys.length * sizeof *scored);
        for (int64_t row = rows.first; row < rows.first + rows.length; row++) {
            int64_t seen = fmax(0, keys.length - (causal ? rows.first + rows.length - 1 - row : 0)), kept = fmin(seen, top);
            for (int64_t j = 0; j < seen; j++) {
                int64_t token = table->data ? get(table, batch * table->shape[1] + j / page) * page + j % page : keys.first + j;
                scored[j] = (Scored){j};
                for (int64_t head = row * heads; head < (row + 1) * heads; head++) {
                    float dot = 0;
                    for (int64_t d = 0; d < width; d++) dot += get(query, head * width + d) * get(key, token * width + d);
                    scored[j].score += get(weights, head) * fmax(dot, 0);
                }
            }
            qsort(scored, seen, sizeof *scored, by_score);
            if (on_950()) qsort(scored, kept, sizeof *scored, by_key);  // it does not sort by score
            for (int64_t j = 0; j < kept; j++) {
                put(indices, row * top + j, scored[j].key);
                if (count(values)) put(values, row * top + j, scored[j].score);
            }
        }
        free(scored);
    }
    return 0;
}

aclnnStatus aclnnLightningIndexerGetWorkspaceSize(aclTensor *query, aclTensor *key, aclTensor *weights,
                                                  aclTensor *query_lengths, aclTensor *key_lengths, aclTensor *table,
                                                  char *query_layout, char *key_layout, int64_t top, int64_t mode,
                                                  int64_t before, int64_t after, bool with_values, aclTensor *indices,
                                                  aclTensor *values, PLANNED) {
    bool paged = !strcmp(key_layout, "PA_BSND");
    if (paged != !!table || (paged && with_values)) return refuse(BAD_ARGUMENT, "EZ1001: wrong use of a block table");
    aclOpExecutor planned = {
        lightning_indexer,
        {*query, *key, *weights, OPTIONAL(query_lengths), OPTIONAL(key_lengths), OPTIONAL(table), *indices, *values},
        {!strcmp(query_layout, "TND"), !strcmp(key_layout, "TND"), mode},
    };
    for (aclTensor *each = planned.tensors + 3; each < planned.tensors + 6; each++)
        if (each->data && each->dtype != INT32) return refuse(BAD_ARGUMENT, "EZ1001: lengths and tables are int32");
    return plan(planned, size, executor);
}
SECOND_PHASE(aclnnLightningIndexer)
