/* Both vendors' functions, forwarded to driver.py. cuda.h checks and names NVIDIA's. */
#include <cuda.h>
#include <stdint.h>

int (*forward)(const char *name, const int64_t *arguments, int count);

#define FORWARD(result, name, job, parameters, ...)                      \
    result name parameters {                                             \
        const int64_t arguments[] = {__VA_ARGS__};                       \
        return forward(job, arguments, sizeof arguments / sizeof(int64_t)); \
    }
#define CU(name, job, ...) FORWARD(CUresult, name, job, __VA_ARGS__)
#define HIP(name, job, ...) FORWARD(int, name, job, __VA_ARGS__)
#define SIZES \
    unsigned x, unsigned y, unsigned z, unsigned u, unsigned v, unsigned w, unsigned shared

CU(cuInit, "initialize", (unsigned flags), flags)
CU(cuCtxGetCurrent, "context", (CUcontext *r), r)
CU(cuCtxGetDevice, "device", (CUdevice *r), r)
CU(cuDeviceGet, "device", (CUdevice *r, int number), r, number)
CU(cuDeviceGetAttribute, "shared_bytes", (int *r, CUdevice_attribute a, CUdevice d), r,
   a == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, d)
CU(cuDevicePrimaryCtxRetain, "retain", (CUcontext *r, CUdevice d), r, d)
CU(cuDevicePrimaryCtxRelease, "release", (CUdevice d), d)
CU(cuCtxPushCurrent, "push", (CUcontext c), c)
CU(cuCtxPopCurrent, "pop", (CUcontext *r), r)
CU(cuModuleLoadData, "load", (CUmodule *r, const void *image), r, image)
CU(cuModuleUnload, "unload", (CUmodule m), m)
CU(cuModuleGetFunction, "kernel", (CUfunction *r, CUmodule m, const char *name), r, m, name)
CU(cuFuncSetAttribute, "configure", (CUfunction f, CUfunction_attribute a, int value), f,
   a == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, value)
CU(cuLaunchKernel, "launch", (CUfunction f, SIZES, CUstream s, void **given, void **extra), f, x, u,
   shared, s, given, y * z * v * w == 1 && !extra)
CU(cuMemAlloc, "allocate", (CUdeviceptr *r, size_t bytes), r, bytes)
CU(cuMemFree, "free", (CUdeviceptr memory), memory)
CU(cuMemcpyAsync, "copy", (CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s), to, from, n, s)
CU(cuStreamCreate, "new_stream", (CUstream *r, unsigned flags), r, flags == CU_STREAM_NON_BLOCKING)
CU(cuStreamDestroy, "end_stream", (CUstream s), s)
CU(cuStreamSynchronize, "wait", (CUstream s), s)

CUresult cuGetErrorName(CUresult status, const char **name) {
    *name = status == CUDA_ERROR_OUT_OF_MEMORY ? "no memory" : "a refusal";
    return CUDA_SUCCESS;
}

HIP(hipInit, "initialize", (unsigned flags), flags)
HIP(hipGetDevice, "device", (int *r), r)
HIP(hipSetDevice, "select", (int d), d)
HIP(hipModuleLoadData, "load", (void **r, const void *image), r, image)
HIP(hipModuleUnload, "unload", (void *m), m)
HIP(hipModuleGetFunction, "kernel", (void **r, void *m, const char *name), r, m, name)
HIP(hipModuleLaunchKernel, "launch", (void *f, SIZES, void *s, void **given, void **extra), f, x, u,
    shared, s, given, y * z * v * w == 1 && !extra)
HIP(hipMalloc, "allocate", (void **r, size_t bytes), r, bytes)
HIP(hipFree, "free", (void *memory), memory)
HIP(hipMemcpyAsync, "copy", (void *to, const void *from, size_t n, int kind, void *s), to, from, n,
    s, kind == 4)
HIP(hipStreamCreateWithFlags, "new_stream", (void **r, unsigned flags), r, flags == 1)
HIP(hipStreamDestroy, "end_stream", (void *s), s)
HIP(hipStreamSynchronize, "wait", (void *s), s)

const char *hipGetErrorName(int status) { return status == 2 ? "no memory" : "a refusal"; }
