sh_test(
    name = "applies_test",
    size = "medium",
    srcs = ["applies_test.sh"],
    data = glob(["*.bug"]) + [
        "plant.sh",
        "//backends/sim:sources",
        "//core/bypass:sources",
        "//core/protocol:sources",
        "//core/socket:sources",
    ],
    tags = ["no-sanitizer"],
)
