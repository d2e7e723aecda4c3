#include "backends/linux/control_group.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace weir::os {
namespace {

class ControlGroup : public testing::Test {
 protected:
  ~ControlGroup() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path, std::ios::app) << line << '\n';
  }

  void mount(const std::string& group_and_folder, const std::string& type_and_options) const {
    write("/proc/self/mountinfo",
          "35 24 0:30 " + group_and_folder + " rw,nosuid shared:9 - " + type_and_options);
  }

  [[nodiscard]] std::size_t limit() const { return control_group_memory_limit(root_); }

  const std::string root_ = testing::TempDir() + "/tree" + std::to_string(getpid());
};

TEST_F(ControlGroup, ThereIsNoLimitWithoutProcOrWhereEveryGroupSaysMax) {
  EXPECT_EQ(limit(), SIZE_MAX);
  mount("/ /sys/fs/cgroup", "cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "0::/a");
  write("/sys/fs/cgroup/a/memory.max", "max");
  EXPECT_EQ(limit(), SIZE_MAX);
}

TEST_F(ControlGroup, TheLowestAncestorCountsAndNoSibling) {
  mount("/ /sys/fs/cgroup", "cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "0::/a/b:c/d");
  write("/sys/fs/cgroup/a/b:c/d/memory.max", "9000");
  write("/sys/fs/cgroup/a/b:c/memory.max", "5000");
  write("/sys/fs/cgroup/a/memory.max", "7000");
  write("/sys/fs/cgroup/a/other/memory.max", "10");
  EXPECT_EQ(limit(), 5000);
  write("/sys/fs/cgroup/a/memory.high", "4000");
  EXPECT_EQ(limit(), 4000);
}

TEST_F(ControlGroup, ANamespaceHasItsLimitAtTheTop) {
  mount("/ /sys/fs/cgroup", "cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "0::/");
  write("/sys/fs/cgroup/memory.max", "8589934592");
  EXPECT_EQ(limit(), std::size_t{8} << 30);
}

TEST_F(ControlGroup, Version1IsFoundBesideVersion2AndInAContainersPartOfIt) {
  mount("/ /sys/fs/cgroup/unified", "cgroup2 cgroup2 rw");
  mount("/ /sys/fs/cgroup/cpu", "cgroup cgroup rw,cpu");
  mount("/box\\134x2d1 /my\\040groups", "cgroup cgroup rw,memory,pids");
  mount("/box /elsewhere", "cgroup cgroup rw,memory,pids");
  write("/proc/self/cgroup", "5:cpu:/\n4:memory,pids:/box\\x2d1/job\n0::/");
  write("/sys/fs/cgroup/cpu/memory.limit_in_bytes", "10");
  write("/elsewhere/memory.limit_in_bytes", "20");
  write("/my groups/memory.limit_in_bytes", "9223372036854771712");
  write("/my groups/job/memory.limit_in_bytes", "6000");
  EXPECT_EQ(limit(), 6000);
}

}  // namespace
}  // namespace weir::os
