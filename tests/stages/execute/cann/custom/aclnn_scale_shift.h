/* As an Ascend C operator project generates it. */
#ifndef ACLNN_SCALE_SHIFT_H_
#define ACLNN_SCALE_SHIFT_H_

/* out = scale * x + shift
 * funtion: aclnnScaleShiftGetWorkspaceSize(see below)
 */
__attribute__((visibility("default")))
aclnnStatus aclnnScaleShiftGetWorkspaceSize(
    const aclTensor *x,
    const aclTensor *shiftOptional,
    double scale,
    const aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);

__attribute__((visibility("default")))
aclnnStatus aclnnScaleShift(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, void *stream);

#endif
