/* Stands in for a cuDNN, a cuBLASLt or an NVRTC that loads, and cannot work with the card. */
#include <stddef.h>

int cudnnCreate(void** handle) {
  *handle = NULL;
  return 1001; /* CUDNN_STATUS_NOT_INITIALIZED */
}
const char* cudnnGetErrorString(int status) { return status ? "unfit" : ""; }
void cudnnGetLastErrorString(char* text, size_t bytes) { text[bytes - 1] = 0; }

int cublasLtCreate(void** handle) {
  *handle = NULL;
  return 8; /* CUBLAS_STATUS_ARCH_MISMATCH */
}
const char* cublasLtGetStatusString(int status) { return status ? "unfit" : ""; }

int nvrtcVersion(int* major, int* minor) {
  *major = *minor = 99;
  return 0;
}
int nvrtcGetNumSupportedArchs(int* count) {
  *count = 1;
  return 0;
}
int nvrtcGetSupportedArchs(int* architectures) {
  *architectures = 990;
  return 0;
}
