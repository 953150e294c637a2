"""Native code keeps global state, here the C library's time zone, so two threads cannot use it.
In a process queue each worker has that state to itself, and four run at once. With "thread" after
the plugin's path, four threads share it instead, and the answers go wrong.
"""

import sys

import tymeac

ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Tokyo"]

scheduler = tymeac.Scheduler()
clock_changes = scheduler.add_plugin_queue(
    "clock_changes",
    sys.argv[1],  # built from time_zones_plugin.c
    "clock_changes",
    isolation="thread" if sys.argv[2:] == ["thread"] else "process",
    min_workers=4,
    max_workers=4,
)

with scheduler:
    requests = {zone: clock_changes.submit(zone.encode()) for zone in ZONES}
    for zone, request in requests.items():
        print(f"{zone}:", ", ".join(request.result().decode().splitlines()) or "no change")
