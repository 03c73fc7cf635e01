// Runs a grid block after block. A block's threads are coroutines, which take turns between their meetings.
#include "threads.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define MOST_THREADS 1024
#define STACK_BYTES (1 << 20)

typedef struct {
    enum { READY, AT_WARP, AT_BLOCK, DONE } state;
    int line;
    uint64_t value;
    ucontext_t context;
} Thread;

Dim threadIdx, blockIdx, blockDim, gridDim;
_Alignas(1024) char shared_memory[256 << 10];
unsigned lane;
uint64_t lane_values[WARP];

static const Kernel *running;
static void **arguments;
static Thread threads[MOST_THREADS], *current;
static char stacks[MOST_THREADS][STACK_BYTES];
static ucontext_t scheduler;
static unsigned arrived;

uint64_t checked(int buffer, uint64_t index, uint64_t length) {
    if (index < length) return index;
    fprintf(stderr, "\n%s uses element %lu of its buffer %d, which has %lu\n", running->name, index, buffer, length);
    abort();
}

void meet_block(void) {
    current->state = AT_BLOCK;
    swapcontext(&current->context, &scheduler);
}

unsigned meet_warp(uint64_t value, int line) {
    current->state = AT_WARP;
    current->value = value;
    current->line = line;
    swapcontext(&current->context, &scheduler);
    return arrived;
}

static void enter(unsigned number) {
    current = &threads[number];
    lane = number % WARP;
    threadIdx = (Dim){number % blockDim.x, number / blockDim.x % blockDim.y, number / blockDim.x / blockDim.y};
}

static void run_thread(void) {
    running->run(arguments);
    current->state = DONE;
}

// Runs a warp until each of its threads is done or waits for the block. Where they have diverged, those at the earliest
// line go on first, so that they catch up with the others.
static void run_warp(unsigned first, unsigned end) {
    do {
        int earliest = INT_MAX;
        for (unsigned number = first; number < end; number++) {
            enter(number);
            if (current->state == READY) swapcontext(&scheduler, &current->context);
            if (current->state == AT_WARP && current->line < earliest) earliest = current->line;
        }
        arrived = 0;
        for (unsigned number = first; number < end; number++) {
            if (threads[number].state != AT_WARP || threads[number].line != earliest) continue;
            arrived |= 1u << (number - first);
            lane_values[number - first] = threads[number].value;
            threads[number].state = READY;
        }
    } while (arrived);
}

static void run_together(unsigned count) {
    for (unsigned number = 0; number < count; number++) {
        ucontext_t *context = &threads[number].context;
        getcontext(context);
        context->uc_stack = (stack_t){.ss_sp = stacks[number], .ss_size = STACK_BYTES};
        context->uc_link = &scheduler;
        makecontext(context, run_thread, 0);
        threads[number].state = READY;
    }
    for (bool goes_on = true; goes_on;) {
        for (unsigned first = 0; first < count; first += WARP) {
            run_warp(first, first + WARP < count ? first + WARP : count);
        }
        goes_on = false;
        for (unsigned number = 0; number < count; number++) {
            if (threads[number].state != AT_BLOCK) continue;
            threads[number].state = READY;
            goes_on = true;
        }
    }
}

static void run_in_turn(unsigned count) {
    for (unsigned number = 0; number < count; number++) {
        enter(number);
        run_thread();
    }
}

void run_grid(const Kernel *kernel, void **parameters, Dim grid, Dim block, unsigned shared_bytes) {
    running = kernel;
    arguments = parameters;
    gridDim = grid;
    blockDim = block;
    for (uint64_t number = 0; number < (uint64_t)grid.x * grid.y * grid.z; number++) {
        blockIdx = (Dim){number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
        memset(shared_memory, 0xFF, shared_bytes);
        (kernel->synchronises ? run_together : run_in_turn)(block.x * block.y * block.z);
    }
}
