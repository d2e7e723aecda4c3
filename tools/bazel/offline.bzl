"""Stand-ins for the repositories that Bazel would download even for a plain cc_test."""

def _stand_in(context):
    folder = context.path(Label("//tools/bazel:BUILD")).dirname.get_child("stand_ins")
    for entry in folder.get_child(context.name).readdir():
        context.symlink(entry, entry.basename)

_stand_in_repository = repository_rule(implementation = _stand_in, local = True)

# buildifier: disable=unnamed-macro
def offline_repositories():
    """Declares the stand-ins. A WORKSPACE that depends on Weir may call this too."""
    for name in ["remote_coverage_tools", "rules_cc", "rules_java"]:
        if not native.existing_rule(name):
            _stand_in_repository(name = name)
