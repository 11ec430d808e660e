// Compiling this checks our declarations of NVTX, NVML and the driver against the real headers.
#define NVTX_NO_IMPL
#include <cuda.h>
#include <nvml.h>
#include <nvtx3/nvToolsExt.h>

#include "idlescope/sources/nvml.hpp"
#include "idlescope/sources/nvtx_abi.hpp"

using namespace idlescope::detail;

#define SAME_VALUE(ours, real) static_assert(static_cast<long>(ours) == static_cast<long>(real))

SAME_VALUE(sizeof(nvtx::attributes), sizeof(nvtxEventAttributes_t));
SAME_VALUE(offsetof(nvtx::attributes, message_type), offsetof(nvtxEventAttributes_t, messageType));
SAME_VALUE(offsetof(nvtx::attributes, message), offsetof(nvtxEventAttributes_t, message));
SAME_VALUE(sizeof(nvtx::callbacks), sizeof(NvtxExportTableCallbacks));
SAME_VALUE(sizeof(nvtx::version_info), sizeof(NvtxExportTableVersionInfo));
SAME_VALUE(nvtx::version_table, NVTX_ETID_VERSIONINFO);
SAME_VALUE(nvtx::module_count, NVTX_CB_MODULE_SIZE);
SAME_VALUE(nvtx::start_ex, NVTX_CBID_CORE_RangeStartEx);
SAME_VALUE(nvtx::start_wide, NVTX_CBID_CORE_RangeStartW);
SAME_VALUE(nvtx::push_ex, NVTX_CBID_CORE_RangePushEx);
SAME_VALUE(nvtx::register_wide, NVTX_CBID_CORE2_DomainRegisterStringW);
SAME_VALUE(nvtx::create_wide, NVTX_CBID_CORE2_DomainCreateW);
SAME_VALUE(nvtx::wide_message, NVTX_MESSAGE_TYPE_UNICODE);

SAME_VALUE(sizeof(nvml::memory), sizeof(nvmlMemory_t));
SAME_VALUE(offsetof(nvml::memory, used), offsetof(nvmlMemory_t, used));
SAME_VALUE(sizeof(nvml::utilisation), sizeof(nvmlUtilization_t));
SAME_VALUE(offsetof(nvml::utilisation, gpu), offsetof(nvmlUtilization_t, gpu));
SAME_VALUE(sizeof(nvml::process), sizeof(nvmlProcessInfo_t));
SAME_VALUE(offsetof(nvml::process, memory), offsetof(nvmlProcessInfo_t, usedGpuMemory));
SAME_VALUE(nvml::multiprocessor_clock, NVML_CLOCK_SM);
static_assert(sizeof(&nvmlDeviceGetComputeRunningProcesses_v3) + sizeof(&nvmlInit_v2) +
                  sizeof(&cuDeviceGetUuid_v2) >
              0);

SAME_VALUE(cuda_driver::stub_library, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(cuda_driver::no_device, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(cuda_driver::multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
