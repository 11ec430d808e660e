// What nvcc declares by itself, for a clang-tidy that is too old to read the toolkit its own way.
#pragma once
#pragma clang system_header

#define __CUDACC__
#include <cuda_runtime_api.h>
#undef __CUDACC__
#include <__clang_cuda_builtin_vars.h>
#include <cuda_runtime.h>

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0,
                                                void* stream = nullptr);
__device__ float expf(float);
__device__ float fabsf(float);
__device__ float fmaxf(float, float);
__device__ int atomicAdd(int*, int);
