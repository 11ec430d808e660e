// Knows nothing of idlescope, as Python does not. Threads race to load, call and unload the plugins
// that its arguments name.
#include <dlfcn.h>

#include <cstdlib>
#include <thread>
#include <vector>

int main(int argc, char** argv) {
  std::vector<std::thread> threads;
  for (int i = 1; i < argc; ++i) {
    threads.emplace_back([path = argv[i]] {
      for (int round = 0; round < 5; ++round) {
        void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (plugin == nullptr) std::abort();
        reinterpret_cast<int (*)()>(dlsym(plugin, "plugin_work"))();
        dlclose(plugin);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}
