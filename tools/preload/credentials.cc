// libc's names for changing a process's credentials, and for confining it.
#include <grp.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "tools/preload/export.h"

namespace weir::preload {
namespace {

WEIR_LIBC(capset, int(cap_user_header_t, cap_user_data_t));
WEIR_LIBC(chroot, int(const char*));
WEIR_LIBC(initgroups, int(const char*, gid_t));
WEIR_LIBC(prctl, int(int, ...));
WEIR_LIBC(setegid, int(gid_t));
WEIR_LIBC(seteuid, int(uid_t));
WEIR_LIBC(setfsgid, int(gid_t));
WEIR_LIBC(setfsuid, int(uid_t));
WEIR_LIBC(setgid, int(gid_t));
WEIR_LIBC(setgroups, int(size_t, const gid_t*));
WEIR_LIBC(setns, int(int, int));
WEIR_LIBC(setregid, int(gid_t, gid_t));
WEIR_LIBC(setresgid, int(gid_t, gid_t, gid_t));
WEIR_LIBC(setresuid, int(uid_t, uid_t, uid_t));
WEIR_LIBC(setreuid, int(uid_t, uid_t));
WEIR_LIBC(setuid, int(uid_t));
WEIR_LIBC(unshare, int(int));

template <typename Function, typename... Values>
int change(Function& function, Values... values) {
  const auto call = [&] { return function(values...); };
  return static_cast<int>(posix::change_credentials(std::cref(call)));
}

// Programs often set the IDs that they have. The kernel would count even that as a change, and
// shut Weir out of its devices.
template <typename Function, typename... Ids>
int change_ids(int (*get)(id_t*, id_t*, id_t*), Function& function, Ids... ids) {
  id_t real = 0;
  id_t effective = 0;
  id_t saved = 0;
  const bool changes_nothing = get(&real, &effective, &saved) == 0 && real == effective &&
                               real == saved && ((ids == real || ids == ~id_t{}) && ...) &&
                               ((ids == real) || ...);
  return changes_nothing && posix::has_started() ? 0 : change(function, ids...);
}

}  // namespace

WEIR_EXPORT(int, setuid, (uid_t id)) { return change_ids(getresuid, setuid, id); }
WEIR_EXPORT(int, seteuid, (uid_t id)) { return change_ids(getresuid, seteuid, id); }
WEIR_EXPORT(int, setreuid, (uid_t real, uid_t effective)) {
  return change_ids(getresuid, setreuid, real, effective);
}
WEIR_EXPORT(int, setresuid, (uid_t real, uid_t effective, uid_t saved)) {
  return change_ids(getresuid, setresuid, real, effective, saved);
}
WEIR_EXPORT(int, setgid, (gid_t id)) { return change_ids(getresgid, setgid, id); }
WEIR_EXPORT(int, setegid, (gid_t id)) { return change_ids(getresgid, setegid, id); }
WEIR_EXPORT(int, setregid, (gid_t real, gid_t effective)) {
  return change_ids(getresgid, setregid, real, effective);
}
WEIR_EXPORT(int, setresgid, (gid_t real, gid_t effective, gid_t saved)) {
  return change_ids(getresgid, setresgid, real, effective, saved);
}
WEIR_EXPORT(int, setfsuid, (uid_t id)) { return change(setfsuid, id); }
WEIR_EXPORT(int, setfsgid, (gid_t id)) { return change(setfsgid, id); }
WEIR_EXPORT(int, setgroups, (size_t count, const gid_t* groups)) {
  return change(setgroups, count, groups);
}
WEIR_EXPORT(int, initgroups, (const char* user, gid_t group)) {
  return change(initgroups, user, group);
}
WEIR_EXPORT(int, capset, (cap_user_header_t header, cap_user_data_t data)) {
  return change(capset, header, data);
}

WEIR_EXPORT(int, unshare, (int flags)) {
  return static_cast<int>(posix::change_namespaces([=] { return unshare(flags); }));
}
WEIR_EXPORT(int, setns, (int fd, int type)) {
  return static_cast<int>(posix::change_namespaces([=] { return setns(fd, type); }));
}
WEIR_EXPORT(int, chroot, (const char* path)) {
  posix::end_bypasses_for_good();
  return chroot(path);
}

WEIR_EXPORT(int, prctl, (int option, ...)) {
  std::array<unsigned long, 4> a{};
  va_list arguments;
  va_start(arguments, option);
  for (unsigned long& argument : a) argument = va_arg(arguments, unsigned long);
  va_end(arguments);
  if (option == PR_SET_SECCOMP && (a[0] == SECCOMP_MODE_STRICT || a[1] != 0))
    posix::stop_for_seccomp();
  const bool changes = option == PR_SET_KEEPCAPS || option == PR_CAPBSET_DROP ||
                       option == PR_SET_SECUREBITS ||
                       (option == PR_CAP_AMBIENT && a[0] != PR_CAP_AMBIENT_IS_SET);
  return changes ? change(prctl, option, a[0], a[1], a[2], a[3])
                 : prctl(option, a[0], a[1], a[2], a[3]);
}

}  // namespace weir::preload
