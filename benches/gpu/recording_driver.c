// A stand-in for libcuda that describes an H100, runs nothing, and logs what it is asked to do.
//
// dry_run.py builds it. Each process writes $RECORDING_FOLDER/<pid>.log, whose lines are the time in
// seconds since 1970, an event and its subject. Each kernel's PTX goes to a file beside the log.
#define _GNU_SOURCE
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// CubeCL lengthens its probes of throughput until one lasts 20 ms.
#define PROBE_MS 25

static FILE *events;

static void record(const char *event, const char *subject) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(events, "%ld.%09ld %s %s\n", now.tv_sec, now.tv_nsec, event, subject);
}

static FILE *create(const char *name, const char *extension) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s", getenv("RECORDING_FOLDER"), name, extension);
    return fopen(path, "w");
}

// These are declared under other names, since their arguments do not matter.
#define SUCCEEDS(name) \
    CUresult fake_##name(void) __asm__(#name); \
    CUresult fake_##name(void) { return CUDA_SUCCESS; }
#define GIVES_HANDLE(name) \
    CUresult fake_##name(void **handle) __asm__(#name); \
    CUresult fake_##name(void **handle) { *handle = &events; return CUDA_SUCCESS; }

SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDeviceGetLuid)
SUCCEEDS(cuDeviceGetUuid_v2)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemFreeAsync)
SUCCEEDS(cuMemcpyDtoDAsync_v2)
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

CUresult cuInit(unsigned flags) {
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    if (!events) events = create(pid, "log");
    return events ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

#define ANSWER(place, value) { *(place) = (value); return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int *version) ANSWER(version, CUDA_VERSION)
CUresult cuDeviceGetCount(int *count) ANSWER(count, 1)
CUresult cuDeviceGet(CUdevice *device, int index) ANSWER(device, index)
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) ANSWER(bytes, (size_t)80 << 30)
CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest) ANSWER(lowest, *highest = 0)
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) ANSWER(ms, PROBE_MS)

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, size, "Recorded H100");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    snprintf(id, size, "0000:01:00.0");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    static const int h100[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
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
    *value = attribute < CU_DEVICE_ATTRIBUTE_MAX ? h100[attribute] : 0;
    return CUDA_SUCCESS;
}

// Memory. That of the device is only a range of addresses, and reads as zeros.

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    static CUdeviceptr next = 1 << 20;
    *address = __atomic_fetch_add(&next, (bytes + 511) / 512 * 512, __ATOMIC_RELAXED);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) { return cuMemAlloc(address, bytes); }

CUresult cuMemAllocHost(void **address, size_t bytes) {
    return posix_memalign(address, 4096, bytes) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    free(address);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    record("upload", "-");
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    memset(to, 0, bytes);
    record("read-back", "-");
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
    if (copy->dstMemoryType != CU_MEMORYTYPE_HOST) return cuMemcpyHtoDAsync(0, NULL, 0, stream);
    return cuMemcpyDtoHAsync(copy->dstHost, 0, copy->WidthInBytes * copy->Height, stream);
}

// Kernels. A module is its PTX, and a function is the name of the file that holds it.

CUresult cuModuleLoadData(CUmodule *module, const void *ptx) ANSWER(module, (CUmodule)strdup(ptx))

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    static int loaded;
    char *file_name;
    if (asprintf(&file_name, "%.100s-%d-%d", name, getpid(), ++loaded) < 0) return CUDA_ERROR_OUT_OF_MEMORY;
    FILE *file = create(file_name, "ptx");
    if (!file || fputs((const char *)module, file) < 0 || fclose(file)) return CUDA_ERROR_UNKNOWN;
    *function = (CUfunction)file_name;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    if (strstr((const char *)function, "_throughput")) usleep(PROBE_MS * 1000);
    record("launch", (const char *)function);
    return CUDA_SUCCESS;
}
