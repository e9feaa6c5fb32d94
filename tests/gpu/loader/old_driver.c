/* A stand-in for NVIDIA's libcuda.so.1 that says it is for CUDA 11.4, and can do nothing else. */
int cuDriverGetVersion(int *version) {
    *version = 11040;
    return 0;
}
