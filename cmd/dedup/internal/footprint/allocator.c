#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>

// mallctl is jemalloc's, and null without it.
__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

void dedup_release_free_pages(void) {
  if (mallctl) {
    mallctl("arena.4096.purge", NULL, NULL, NULL, 0); // 4096 stands for all arenas.
  } else {
    malloc_trim(0);
  }
}
#else
void dedup_release_free_pages(void) {}
#endif
