// A stand-in for libcuda and libnvrtc that compiles each kernel for the CPU, and runs it there.
//
// emulate.py builds it. The device's memory is the host's.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

// From 9 on, Burn's kernels would use more instructions that only a GPU has.
#define COMPUTE_CAPABILITY 8
#define MEMORY_GIB 8
#include "../mock_device.h"
#include "threads.h"

SUCCEEDS(cuInit)

// Memory. It starts as NaN, so that a result shows a read of what nothing wrote.

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, 512, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (CUdeviceptr)memset(memory, 0xFF, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return cuMemFreeHost((void *)address); }

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { return cuMemFree(address); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    memcpy((void *)to, from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return cuMemcpyHtoDAsync((CUdeviceptr)to, (void *)from, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return cuMemcpyHtoDAsync(to, (void *)from, bytes, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
    char *to = copy->dstMemoryType == CU_MEMORYTYPE_HOST ? copy->dstHost : (char *)copy->dstDevice;
    const char *from = copy->srcMemoryType == CU_MEMORYTYPE_HOST ? copy->srcHost : (char *)copy->srcDevice;
    for (size_t row = 0; row < copy->Height; row++) {
        memcpy(to + row * copy->dstPitch, from + row * copy->srcPitch, copy->WidthInBytes);
    }
    return CUDA_SUCCESS;
}

// NVRTC. A program is the path of a file, which holds first the source and then the shared library. That path also
// stands for its PTX.

enum { NVRTC_SUCCESS = 0, NVRTC_ERROR_COMPILATION = 6 };
static const char LOG[] = "the emulation could not compile this kernel; see its output";

int nvrtcCreateProgram(char **program, const char *source) {
    if (asprintf(program, "%s/XXXXXX", getenv("EMULATION_FOLDER")) < 0) return NVRTC_ERROR_COMPILATION;
    FILE *file = fdopen(mkstemp(*program), "w");
    return !file || fputs(source, file) < 0 || fclose(file) ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

int nvrtcCompileProgram(char *program) {
    char command[8192];
    snprintf(command, sizeof command, "%s \"$EMULATION_FOLDER\"/%s", getenv("EMULATION_COMPILER"), basename(program));
    return system(command) ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

int nvrtcGetPTXSize(char *program, size_t *size) ANSWER(size, strlen(program) + 1)
int nvrtcGetProgramLogSize(char *program, size_t *size) ANSWER(size, sizeof LOG)

int nvrtcGetPTX(char *program, char *ptx) {
    strcpy(ptx, program);
    return NVRTC_SUCCESS;
}

int nvrtcGetProgramLog(char *program, char *log) {
    strcpy(log, LOG);
    return NVRTC_SUCCESS;
}

// Kernels. A module is a shared library, and a function is the `Kernel` in it.

CUresult cuModuleLoadData(CUmodule *module, const void *path) {
    *module = dlopen(path, RTLD_NOW);
    return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
    ANSWER(function, dlsym(module, "emulated_kernel"))

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    const Kernel *kernel = (const Kernel *)function;
    if (strstr(kernel->name, "_throughput")) {
        usleep(PROBE_MS * 1000);
    } else {
        run_grid(kernel, parameters, (Dim){grid_x, grid_y, grid_z}, (Dim){block_x, block_y, block_z}, shared_bytes);
    }
    return CUDA_SUCCESS;
}
