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

#define COMPUTE_CAPABILITY 9
#define MEMORY_GIB 80
#include "mock_device.h"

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

CUresult cuInit(unsigned flags) {
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    if (!events) events = create(pid, "log");
    return events ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

// Memory. That of the device is only a range of addresses, and reads as zeros.

SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemFreeAsync)
SUCCEEDS(cuMemcpyDtoDAsync_v2)

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    static CUdeviceptr next = 1 << 20;
    *address = __atomic_fetch_add(&next, (bytes + 511) / 512 * 512, __ATOMIC_RELAXED);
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
