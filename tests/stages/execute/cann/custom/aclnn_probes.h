// Writes all that it is given into `out`, in order, and then how many descriptors exist.
aclnnStatus aclnnEchoGetWorkspaceSize(const aclTensor* self, const aclTensorList* others, const aclScalar* alpha,
                                      const aclScalarList* betas, const aclIntArray* dims,
                                      const aclFloatArray* scales, const aclBoolArray* mask, const char* mode,
                                      const bool keepDim, int8_t cubeMathType, int axis, int32_t groups,
                                      int64_t seed, uint32_t flags, uint64_t offset, float eps, double p,
                                      aclDataType dtype, aclTensor* out, uint64_t* workspaceSize,
                                      aclOpExecutor** executor);

// selfRef *= 2, and outs[i] = (i + 1) * the old selfRef. It faults on the device if asked to.
aclnnStatus aclnnInplaceDoubleGetWorkspaceSize(aclTensor* selfRef, bool fault, aclTensorList* outs,
                                               uint64_t* workspaceSize, aclOpExecutor** executor);
