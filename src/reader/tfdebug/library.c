#include "reader/tfdebug/library.h"

struct mlt_str mlt_debug_library_in(struct mlt_str path) {
  static const char callback[] = "/python/debug/lib/dumping_callback.py";
  if (!mlt_str_ends(path, callback))
    return mlt_str("");
  return (struct mlt_str){path.at, path.len - strlen(callback)};
}

static bool may_be_python(struct mlt_str path) {
  const char *extension = strrchr(mlt_str_base(path).at, '.');
  return !extension || strcmp(extension, ".py") == 0 ||
         strcmp(extension, ".pyc") == 0 || strcmp(extension, ".pyo") == 0;
}

/* TensorFlow's own test: a bare prefix of its directory or of absl's. */
bool mlt_debug_is_library_file(const char *library, const char *path_text) {
  struct mlt_str path = mlt_str(path_text);
  if (!may_be_python(path) || mlt_str_ends(path, "_test.py") ||
      strstr(path.at, "tensorflow/python/debug/examples"))
    return false;
  if (!library)
    return strstr(path.at, "/tensorflow/python/") != NULL;
  if (mlt_str_starts(path, library))
    return true;
  size_t packages = (size_t)(mlt_str_base(mlt_str(library)).at - library);
  return strncmp(path.at, library, packages) == 0 &&
         mlt_str_starts(mlt_str_from(path, packages), "absl");
}
