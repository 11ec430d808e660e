// An NVTX tool, written against the real header, that prints the ranges it is given.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable slots = nullptr;
  unsigned count = 0;
  static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &slots, &count);
  const auto fill = [&](NvtxCallbackIdCore2 slot, auto function) {
    *slots[slot] = reinterpret_cast<NvtxFunctionPointer>(+function);
  };
  fill(NVTX_CBID_CORE2_DomainCreateA, [](const char* name) { return name; });
  fill(NVTX_CBID_CORE2_DomainRangePushEx,
       [](const char* domain, const nvtxEventAttributes_t* range) {
         return range->messageType == NVTX_MESSAGE_TYPE_ASCII
                    ? std::printf("(%s:%s", domain, range->message.ascii)
                    : -1;
       });
  fill(NVTX_CBID_CORE2_DomainRangePop, [](const char* /*domain*/) { return std::printf(")"); });
  return 1;
}
