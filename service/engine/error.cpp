#include "service/engine/error.h"

#include <new>

#include "config/values.h"
#include "service/storage/folder.h"

namespace bloomgate::engine {

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const config::SettingError& error) {
    return {Code::kInvalid, error.what()};
  } catch (const storage::IoError& error) {
    if (!error.is_disk_full()) return {Code::kStorageFailed, error.what()};
    return {Code::kDiskFull, std::string(error.what()) + "; make room on the disk"};
  } catch (const std::bad_alloc&) {
    return {Code::kOutOfMemory, "the operating system has no memory for this request"};
  } catch (const std::exception& error) {
    return {Code::kInternal, error.what()};
  }
}

}  // namespace bloomgate::engine
