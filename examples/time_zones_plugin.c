// The plugin of time_zones.py. It lists the clock changes of 2024 in the zone that its input names.
// The C library has one time zone for the whole process, and no function that takes another.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tymeac_plugin.h>

enum { START_OF_2024 = 1704067200, END_OF_2024 = 1735689600 };

int clock_changes(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes input = tymeac_job_input(job);
    char zone[64], changes[256];
    snprintf(zone, sizeof zone, "%.*s", (int)input.len, input.data);
    if (setenv("TZ", zone, 1) != 0)
        return tymeac_job_fail(job, "cannot set the time zone");
    tzset();

    size_t len = 0;
    struct tm before, now;
    localtime_r(&(time_t){START_OF_2024}, &before);
    for (time_t minute = START_OF_2024; minute < END_OF_2024; minute += 60, before = now) {
        localtime_r(&minute, &now);
        if (now.tm_gmtoff != before.tm_gmtoff)
            len += strftime(changes + len, sizeof changes - len, "%m-%d %H:%M %Z\n", &now);
    }
    return tymeac_job_reply(job, changes, len);
}
