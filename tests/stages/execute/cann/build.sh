#!/usr/bin/env bash
# Usage: build.sh WHEEL OUT. Build the stand-in in OUT, laid out as CANN is, for the torch_npu in the folder WHEEL.
set -euo pipefail
wheel=$1 out=$2 here=$(cd "$(dirname "$0")" && pwd)
lib=$out/lib64 package=$out/opp/vendors/custom/op_api headers=$out/$(uname -m)-linux/include/aclnnop
mkdir -p "$out"/{runtime,compiler} "$lib" "$package"/{lib,include} "$headers"
shared() { "${CC:-cc}" -shared -fPIC -O1 -L"$lib" -Wl,--no-as-needed,-rpath,"$lib" -o "$@"; }

# Whatever else the wheel imports, or looks up by name, succeeds and does nothing.
{
    nm -D --undefined-only "$wheel"/torch_npu/{_C*.so,lib/lib{torch_npu,tensorpipe}.so} | grep -oE ' (acl|rt[A-Z]|Msprof)\w+'
    printf '%s\n' aclSetCompileopt aclrtDestroyStreamForce aclrt{,Ctx}SetSysParamOpt \
        aclrtSet{DeviceSatMode,OpExecuteTimeOut,OpWaitTimeout,StreamFailureMode,StreamOverflowSwitch}
} | sort -u | awk '{print "__attribute__((weak, alias(\"idle\"))) int " $1 "(void);"}' > "$out/idle.c"
echo 'int idle(void) { return 0; }' >> "$out/idle.c"

shared "$lib/libascendcl.so" "$here/runtime.c" "$out/idle.c"
shared "$lib/libhccl.so" -xc /dev/null -lascendcl
for name in acl_op_compiler acl_tdt_channel ge_runner graph; do cp "$lib/libhccl.so" "$lib/lib$name.so"; done
shared "$lib/libnnopbase.so" "$here/descriptors.c"
shared "$lib/libopapi.so" "$here/operators.c" -lnnopbase -lascendcl -lm
shared "$package/lib/libcust_opapi.so" "$here/custom/operators.c" -lnnopbase -lascendcl
cp "$here"/custom/*.h "$package/include"
cp "$here/aclnn_add.h" "$headers"
echo load_priority=custom > "$out/opp/vendors/config.ini"
echo version=8.5.0 > "$headers/../../ascend_toolkit_install.info"

cat > "$out/set_env.sh" <<END
export ASCEND_HOME_PATH='$out' ASCEND_OPP_PATH='$out/opp'
export LD_LIBRARY_PATH='$lib'\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}
export PYTHONPATH='$wheel:$here/python'\${PYTHONPATH:+:\$PYTHONPATH}
END
