#pragma once

// Output that takes the place of an earlier file only once it is worth keeping. It holds a
// target's data and is often written as root, so only its owner can read it, that owner is the
// user who ran sudo, and no symbolic link of a third user is followed on the way to it.

#include <string>

#include "base/handle.h"
#include "base/result.h"

namespace utrace {

class StagedFile {
 public:
  // "-" is standard output. That, a device or a pipe is written in place.
  static Result<StagedFile> create(const std::string& path);
  // Replaces nothing but an empty folder, or one that holds a file named `mark`.
  static Result<StagedFile> create_folder(const std::string& path, const std::string& mark);

  StagedFile(StagedFile&&) = default;
  // Removes what was not committed.
  ~StagedFile();

  int fd() const { return file_.get(); }
  Result<> write(std::string_view bytes) const;
  // For a folder: adds to the file `name` in it. Creates that file, and its folder, if need be.
  Result<> append(const std::string& name, std::string_view bytes) const;
  // Gives it its name. It can still be written afterwards.
  Result<> commit();

 private:
  StagedFile() = default;

  std::string path_;
  Fd file_;
  Fd parent_;  // closed when there is nothing to commit
  std::string name_;
  std::string staged_name_;
  bool replaces_folder_ = false;
};

}  // namespace utrace
