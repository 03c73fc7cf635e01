// A GPU's threads on one thread of the CPU: what the driver and the compiled kernels share.
#include <stdbool.h>
#include <stdint.h>

#define WARP 32

typedef struct {
    unsigned x, y, z;
} Dim;

typedef struct {
    const char *name;
    void (*run)(void **parameters);
    // Whether its threads wait for each other. If not, each simply runs to its end.
    bool synchronises;
} Kernel;

extern Dim threadIdx, blockIdx, blockDim, gridDim;
extern char shared_memory[];
// The running thread's place in its warp, and what each lane gave to the last `meet_warp`.
extern unsigned lane;
extern uint64_t lane_values[WARP];

void run_grid(const Kernel *kernel, void **parameters, Dim grid, Dim block, unsigned shared_bytes);
void meet_block(void);
// Waits for the warp's other threads, and returns the mask of those that arrived at the same line of the source.
unsigned meet_warp(uint64_t value, int line);
// Returns `index`, or ends the process if it is not below `length`.
uint64_t checked(int buffer, uint64_t index, uint64_t length);
