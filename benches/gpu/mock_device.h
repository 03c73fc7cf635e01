// The part of a stand-in for libcuda that describes the device. Both the dry run and the emulation use it.
//
// Define COMPUTE_CAPABILITY (its major number) and MEMORY_GIB before including it.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

// CubeCL lengthens its probes of throughput until one lasts 20 ms.
#define PROBE_MS 25

// These are declared under other names, since their arguments do not matter.
#define SUCCEEDS(name) \
    CUresult fake_##name(void) __asm__(#name); \
    CUresult fake_##name(void) { return CUDA_SUCCESS; }
#define GIVES_HANDLE(name) \
    CUresult fake_##name(void **handle) __asm__(#name); \
    CUresult fake_##name(void **handle) { *handle = handle; return CUDA_SUCCESS; }

SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDeviceGetLuid)
SUCCEEDS(cuDeviceGetUuid_v2)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuTensorMapEncodeTiled)
GIVES_HANDLE(cuDevicePrimaryCtxRetain)
GIVES_HANDLE(cuEventCreate)
GIVES_HANDLE(cuStreamCreate)
GIVES_HANDLE(cuStreamCreateWithPriority)

// The device

#define ANSWER(place, value) { *(place) = (value); return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int *version) ANSWER(version, CUDA_VERSION)
CUresult cuDeviceGetCount(int *count) ANSWER(count, 1)
CUresult cuDeviceGet(CUdevice *device, int index) ANSWER(device, index)
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) ANSWER(bytes, (size_t)MEMORY_GIB << 30)
CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest) ANSWER(lowest, *highest = 0)
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) ANSWER(ms, PROBE_MS)

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, size, "Mock GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    snprintf(id, size, "0000:01:00.0");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = COMPUTE_CAPABILITY,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = 2147483647,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 227 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
    };
    *value = attribute < CU_DEVICE_ATTRIBUTE_MAX ? attributes[attribute] : 0;
    return CUDA_SUCCESS;
}

// Memory

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) { return cuMemAlloc(address, bytes); }

CUresult cuMemAllocHost(void **address, size_t bytes) {
    return posix_memalign(address, 4096, bytes) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    free(address);
    return CUDA_SUCCESS;
}
