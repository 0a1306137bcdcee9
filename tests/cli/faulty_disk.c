// For LD_PRELOAD. Counts the calls by which a program writes and names its files, and makes one of
// them go wrong.
//
//   KILL_AT=N  The process is killed ahead of call N.
//   STOP_AT=N  It gets a Ctrl-C there.
//   FULL_AT=N  Call N fails as on a full disk.
//   NO_LINKS   The file system has no links.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int IsCall(const char* variable, int number) {
  const char* value = getenv(variable);
  return value != NULL && atoi(value) == number;
}

static int Fails(const char* name) {
  static int calls = 0;
  ++calls;
  if (IsCall("KILL_AT", calls)) raise(SIGKILL);
  if (IsCall("STOP_AT", calls)) raise(SIGINT);
  if (IsCall("FULL_AT", calls)) {
    dprintf(STDERR_FILENO, "the disk was full for %s\n", name);
    errno = ENOSPC;
    return 1;
  }
  if (getenv("NO_LINKS") != NULL && strstr(name, "link") != NULL) {
    errno = EPERM;
    return 1;
  }
  return 0;
}

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))
#define WRAP(name, parameters, arguments) \
  int name parameters { return Fails(#name) ? -1 : REAL(name) arguments; }

WRAP(fsync, (int descriptor), (descriptor))
WRAP(mkdir, (const char* path, mode_t mode), (path, mode))
WRAP(link, (const char* from, const char* to), (from, to))
WRAP(symlink, (const char* from, const char* to), (from, to))
WRAP(rename, (const char* from, const char* to), (from, to))

// Of all the writes to a file, the one that is counted comes just after its first bytes are out.
size_t fwrite(const void* data, size_t size, size_t count, FILE* file) {
  if (fileno(file) <= STDERR_FILENO || size * count < 2 || ftell(file) != 0) {
    return REAL(fwrite)(data, size, count, file);
  }
  REAL(fwrite)(data, 1, 1, file);
  fflush(file);
  if (Fails("fwrite")) return 0;
  return (1 + REAL(fwrite)((const char*)data + 1, 1, size * count - 1, file)) / size;
}
