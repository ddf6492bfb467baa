// Marks the functions that CUDA kernels call as well as the host.
#ifndef INGOT_HOST_DEVICE_H
#define INGOT_HOST_DEVICE_H

#ifdef __CUDACC__
#define INGOT_HOST_DEVICE __host__ __device__
#else
#define INGOT_HOST_DEVICE
#endif

#endif
