// libstdc++ counts an exception's owners with atomics that ThreadSanitizer cannot see. So when two
// threads share an exception, its last owner seems to free it while the other still reads it. These
// are the frames that free one, and the read of an Error's code, which never changes.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:std::runtime_error::~runtime_error\n"
         "race:tbuf::Error::~Error\n"
         "race:tbuf::Error::code\n";
}
